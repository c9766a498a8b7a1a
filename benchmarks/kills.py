"""Random kills of `index`, `import`, `learn` and `train`: is anything lost, unopenable or left behind?

python benchmarks/kills.py [--index 60] [--import 50] [--learn 20] [--train 70] [--seed 0]

It makes its own data, and uses the tests' tiny models with small thresholds, so that a short run goes through
every stage of a long one. Half of the kills come at a random moment of the run's CPU time, and half just
before a change to the disk or the record. Up to four follow each other, without a whole run between.
"""

import argparse
import importlib
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}

from faults import jobs, killing

FORKS = multiprocessing.get_context("fork")
KILLS = {"index": 60, "import": 50, "learn": 20, "train": 70}
IN_A_ROW = 4
FAULTS = ["lost", "unopenable", "different", "litter"]


def fork(job, *arguments, kill_at=None):
    """This process does nothing but import, so it is safe to fork, and the next job starts at once."""
    finished = killing.run(FORKS, job, *arguments, kill_at=kill_at)
    for name in finished.modules if finished else ():
        if name not in sys.modules:
            with suppress(ImportError):  # Some modules are made by others.
                importlib.import_module(name)
    return finished


def copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target)


def litter(folder):
    """Drafts, temporary files and a run's state."""
    # PyTorch keeps one folder of its own among the temporary files.
    temporary = [entry for entry in folder.glob("tmp/*") if not entry.name.startswith("torchinductor")]
    return sorted({*temporary, *folder.rglob(".partial-*"), *folder.rglob("unfinished")})


def moment(chance, run, hit):
    if chance.random() < 0.5:
        return chance.uniform(0, run.seconds)
    site = chance.choice(sorted(run.sites.keys() - hit or run.sites))
    return killing.Step(site, chance.randint(1, run.sites[site]))


def lost(before, now, after):
    """Each entry must be as it was or as it will be, which may mean absent."""
    return [key for key in {*before, *now, *after} if now.get(key) not in (before.get(key), after.get(key))]


def try_kills(job, count, chance):
    state, first, killed = job.state, job.folder / "first", job.folder / "killed"
    fork(job.prepare)
    copy(state, first)
    before = fork(job.look).result
    for _ in range(2):  # The first run imports, and the second is the measure.
        copy(first, state)
        undisturbed = fork(job.run)
    after, tally, sites = fork(job.look).result, Counter(), set()
    assert before != after and not litter(state)
    print(f"An undisturbed run takes {undisturbed.seconds:.2f} s of CPU time.", file=sys.stderr)

    def fault(kind, detail):
        tally[kind] += 1
        print(f"{kind} after the kills {moments}: {detail}", file=sys.stderr)

    def opened(work):
        try:
            return fork(work)
        except AssertionError as error:
            return fault("unopenable", error)

    while tally["kills"] < count:
        copy(first, state)
        plan, moments, earlier = undisturbed, [], before
        for _ in range(min(chance.randint(1, IN_A_ROW), count - tally["kills"])):
            moments.append(moment(chance, plan, sites))
            if fork(job.run, kill_at=moments[-1]):
                break  # It was quicker this time.
            tally["kills"] += 1
            sites.add(getattr(moments[-1], "site", None))
            copy(state, killed)
            piles = Counter(entry.parent for entry in litter(state) if entry.name != "unfinished")
            if max(piles.values(), default=0) > 1:
                fault("litter", piles)
            if not (look := opened(job.look)):
                break
            if keys := lost(earlier, earlier := look.result, after):
                fault("lost", keys[:3])
            tally["partly done"] += look.result not in (before, after)
            copy(killed, state)  # Looking may have mended something.
            if not (plan := opened(job.run)):
                break
            # A kill just after a draft became its target leaves an empty folder, until the next write there.
            if left := [entry for entry in litter(state) if entry.is_file() or any(entry.iterdir())]:
                fault("litter", left)
            if (look := opened(job.look)) and look.result != after:
                fault("different", lost(after, look.result, after)[:3])
            if not plan.sites:
                break  # Nothing is left to do.
            copy(killed, state)
    return tally, f"{len(sites & undisturbed.sites.keys())} of {len(undisturbed.sites)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, count in KILLS.items():
        parser.add_argument(f"--{name}", type=int, default=count, help="how many kills")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", type=Path, help="a folder from tests/tiny.py, to save making one")
    options, faults = vars(parser.parse_args()), 0
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        os.environ["BABELENS_CACHE"] = str(folder / "cache")
        model = options["model"] or fork(jobs.write_model, folder / "model").result
        print("| Job | Kills | Kinds of step hit | Partly done |", " | ".join(map(str.title, FAULTS)), "|")
        print("| --- " * (4 + len(FAULTS)) + "|")
        for name in filter(options.get, KILLS):
            job = jobs.JOBS[name](folder / name, model)
            tally, sites = try_kills(job, options[name], random.Random(f"{options['seed']} {name}"))
            cells = [f"`{name}`", tally["kills"], sites, tally["partly done"], *(tally[f] for f in FAULTS)]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
            faults += sum(tally[kind] for kind in FAULTS)
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
