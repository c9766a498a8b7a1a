import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy  # noqa: F401  (loads the BLAS that is counted)
import pytest
from threadpoolctl import ThreadpoolController

from babelens.work import one_blas_thread


def test_blas_has_one_thread_whichever_thread_comes_first_or_leaves_last():
    blas = ThreadpoolController().select(threading_layer="pthreads")
    if not blas.info() or (before := blas.info()[0]["num_threads"]) == 1:
        pytest.skip("needs an OpenBLAS with several threads")

    def threads_after(worker, step):
        worker.submit(step).result()
        return min(library["num_threads"] for library in blas.info())

    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        for arriving, leaving in itertools.product(itertools.permutations([one, other]), repeat=2):
            counts = [threads_after(worker, one_blas_thread.__enter__) for worker in arriving]
            counts += [threads_after(worker, one_blas_thread.__exit__) for worker in leaving]
            assert counts == [1, 1, 1, before]
