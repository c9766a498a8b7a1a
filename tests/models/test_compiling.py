import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from babelens.errors import ModelError
from babelens.models.encoders import compiled
from babelens.models.encoders.checkpoints import Checkpoint
from babelens.models.encoders.compiler import compile_graph
from babelens.models.encoders.compiler.graph import Graph
from babelens.models.encoders.compiler.layers import Layer, factorise
from babelens.models.encoders.sessions import Runner
from babelens.models.model import Model
from babelens.vectors import unit

COMPILE_AND_HANG = """
import sys, time
from babelens.models.encoders import compiled
from babelens.models.model import Model

def progress(stage, done, total):
    if done:
        print(flush=True)
        time.sleep(60)

Model(sys.argv[1], progress).image_encoder()
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BABELENS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize(("outlier", "expected"), [(1, "int7"), (1e4, "float32")])
def test_the_compiler_takes_float32_where_integers_disagree(tmp_path, outlier, expected):
    random = np.random.default_rng(0)
    weight, probes = random.normal(size=(64, 64)), random.normal(size=(4, 1, 64)).astype(np.float32)
    weight[:, 0], probes[..., 0] = 0, outlier  # An input that nothing reads takes up all of the 8 bits.

    def build(graph):
        return graph("LpNormalization", graph.linear("x", Layer(weight, np.full(64, 0.01))))

    precision, _ = compile_graph(build, list(probes), tmp_path / "graph", saturates=True, smooth=False)
    assert precision == expected
    (found,) = Runner(tmp_path / "graph/graph.onnx")(probes[0])
    assert found[0] @ unit(weight @ probes[0, 0]) > 0.99


@pytest.mark.parametrize(("saturates", "expected"), [(True, "int7"), (False, "int8")])
def test_probes_that_pass_do_not_win_8_bits_on_a_cpu_that_saturates(tmp_path, saturates, expected):
    """No CPU overflows on this probe, since every other input is at the lowest level."""
    probe = np.tile(np.float32([1, -1]), 32)[None]

    def build(graph):
        return graph.linear("x", Layer(np.ones((64, 64)), np.ones(64)))

    precision, _ = compile_graph(build, [probe], tmp_path / "graph", saturates=saturates, smooth=False)
    assert precision == expected


def test_the_arithmetic_taken_on_this_cpu_holds_for_the_largest_products(tmp_path):
    def build(graph):
        return graph.linear("x", Layer(np.ones((64, 64)), np.ones(64)))

    probe = np.tile(np.float32([1, -1]), 32)[None]
    compile_graph(build, [probe], tmp_path / "graph", saturates=compiled._saturates(), smooth=False)
    (found,) = Runner(tmp_path / "graph/graph.onnx")(np.ones((1, 64), np.float32))
    assert found == pytest.approx(65, rel=1e-3)


def test_rounding_does_a_layer_on_smooth_pixels_a_tenth_of_the_usual_harm(tmp_path):
    random = np.random.default_rng(0)
    layer = Layer(random.normal(size=(40, 3 * 256)), random.normal(size=40))
    starts, slopes = random.uniform(100, 200, (20, 1, 3)), random.uniform(-0.2, 0.2, (20, 1, 3))
    pixels = (starts + slopes * np.arange(256)[:, None]).astype(np.uint8).reshape(20, -1)
    g = Graph(tmp_path, "int7")
    (found,) = Runner(g.save(np.uint8, g.byte_linear("x", layer, 3)))(pixels)
    step = np.abs(layer.weight).max(1, keepdims=True) / 63
    exact, rounded = (pixels @ w.T + layer.bias for w in (layer.weight, (layer.weight / step).round() * step))
    assert np.linalg.norm(found - exact) < np.linalg.norm(rounded - exact) / 10


def test_a_layer_of_low_rank_loses_nothing_as_two_thin_ones_even_on_input_unlike_the_samples():
    random = np.random.default_rng(0)
    layer = Layer(random.normal(size=(50, 6)) @ random.normal(size=(6, 20)), random.normal(size=50))
    down, up = factorise(layer, random.normal(3, 1, (4, 20)), 6)
    x = random.normal(size=(10, 20))
    assert down.weight.shape == (6, 20)
    assert (x @ down.weight.T + down.bias) @ up.weight.T + up.bias == pytest.approx(
        x @ layer.weight.T + layer.bias
    )


def test_towers_from_an_earlier_compiler_are_replaced(cache, tiny_model, monkeypatch):
    monkeypatch.setattr(compiled, "_saturates", lambda: True)
    with monkeypatch.context() as earlier:
        earlier.setattr(compiled, "_COMPILER_VERSION", 2)
        (old := Model(str(tiny_model))).text_encoder()
        old_key = old.text_key
    model = Model(str(tiny_model))
    assert model.text_encoder().precision == "int7"
    assert model.text_key != old_key
    assert len(list(cache.glob("*/text-*"))) == 1


def test_two_first_runs_at_once(babelens, cache, tiny_model):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: babelens("demo", "dog", "--model", tiny_model, "--json"), range(2))
    assert first.records == second.records != []
    assert (first.stderr + second.stderr).count("Compiling the image model: 0") == 1


def test_a_killed_compile_leaves_a_good_cache(cache, tiny_model, photos):
    with subprocess.Popen(
        [sys.executable, "-c", COMPILE_AND_HANG, tiny_model], stdout=subprocess.PIPE
    ) as run:
        run.stdout.readline()
        run.kill()
    assert list(cache.rglob(".partial-*"))
    assert Model(str(tiny_model)).embed_image(photos / "a.jpg").shape == (64,)
    assert not list(cache.rglob(".partial-*"))


def test_a_damaged_cache_names_the_folder_to_delete(cache, tiny_model):
    Model(str(tiny_model)).image_encoder()
    (graph,) = cache.glob("*/image-*/graph/graph.onnx")
    graph.write_bytes(b"damaged")
    with pytest.raises(ModelError, match="Delete that folder"):
        Model(str(tiny_model)).image_encoder()


def test_the_space_covers_the_image_side_alone(tiny_model, other_model, tmp_path):
    from safetensors.numpy import load_file, save_file

    copy, original = shutil.copytree(tiny_model, tmp_path / "copy"), Checkpoint(str(tiny_model)).identity
    weights = load_file(copy / "model.safetensors")
    save_file(weights | {"text_model.head.bias": np.ones(64, np.float32)}, copy / "model.safetensors")
    retrained = Checkpoint(str(copy)).identity
    assert retrained.space == original.space != Checkpoint(str(other_model)).identity.space
    assert retrained.text_side != original.text_side
    settings = copy / "preprocessor_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"resample": 3}))
    assert Checkpoint(str(copy)).identity.space != original.space
