"""Token pruning in the text tower."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from babelens.models.encoders.checkpoints import Checkpoint
from babelens.models.encoders.compiler.graph import Graph
from babelens.models.encoders.compiler.towers import siglip_text
from babelens.models.encoders.sessions import Runner
from babelens.models.encoders.token_pruning import TokenPruning
from babelens.models.model import Model
from babelens.training.pace_fit.pruning import fit_mixing, rank_positions
from babelens.vectors import unit


def plain_pruned(tower, ids, kept, means, mixing):
    """Runs every position, and overwrites all keys and values with what the kept ones predict."""

    def predicting(number):
        def hook(_module, _inputs, output):
            deviations = (output[0] - means[number])[kept]
            output[0] = means[number] + mixing[number, :, : len(kept)] @ deviations

        return hook

    attentions = [layer.self_attn for layer in tower.encoder.layers[1:]]
    projections = [projection for each in attentions for projection in (each.k_proj, each.v_proj)]
    hooks = [projection.register_forward_hook(predicting(n)) for n, projection in enumerate(projections)]
    with torch.no_grad():
        vector = tower(input_ids=torch.tensor([ids + [0] * (means.shape[1] - len(ids))])).pooler_output
    for hook in hooks:
        hook.remove()
    return unit(vector.numpy())


def test_the_graph_prunes_as_the_definition_does(tiny_model, tmp_path):
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(tiny_model)
    config.text_config.num_hidden_layers = 3  # The first and the last are each unlike the others.
    model, folder = (
        transformers.AutoModel.from_config(config),
        shutil.copytree(tiny_model, tmp_path / "model"),
    )
    model.save_pretrained(folder)
    tower = model.eval().text_model
    table = tower.embeddings.token_embedding.weight.detach().numpy()
    positions, projections = tower.config.max_position_embeddings, 2 * (len(tower.encoder.layers) - 1)
    orders = [[positions - 1, *torch.randperm(positions - 1).tolist()] for _ in range(3)]
    counts = [1, 7, positions]
    means = torch.randn(projections, positions, table.shape[1])
    mixing = torch.randn(3, projections, positions, positions) / 3
    pruning = TokenPruning(
        np.array([2, 5, positions]),
        np.array(orders),
        np.array(counts),
        means.flatten(0, 1).numpy(),
        mixing.flatten(0, 2).numpy(),
    )
    g = Graph(tmp_path, "float32")
    run = Runner(g.save(np.float32, siglip_text(g, Checkpoint(str(folder)), table[0], pruning)))
    for length, plan in [(1, 0), (2, 0), (3, 1), (5, 1), (6, 2), (positions, 2)]:
        ids = torch.randint(len(table), (length,)).tolist()
        expected = plain_pruned(tower, ids, orders[plan][: counts[plan]], means, mixing[plan])
        assert run(table[ids])[0] == pytest.approx(expected, abs=1e-4)


def test_a_plan_prunes_what_is_idle_repeated_or_unread():
    torch.manual_seed(0)
    deviations, sensitivities = torch.randn(50, 4, 6, 8).double(), torch.ones(4, 6)
    deviations[:, :, 0] = 0
    deviations[:, :, 1] = 2 * deviations[:, :, 2]
    sensitivities[:, 3] = 0
    products = (deviations @ deviations.mT).mean(0)
    kept = rank_positions(products, sensitivities, 3)
    assert kept in ([5, 1, 4], [5, 2, 4])
    predicted = fit_mixing(products, kept).double() @ deviations[:, :, kept]
    assert torch.allclose(predicted[:, :, [0, 1, 2, 4, 5]], deviations[:, :, [0, 1, 2, 4, 5]], atol=1e-2)


@pytest.mark.real
def test_only_the_weights_that_were_fitted_to_are_pruned(tiny_model):
    fitted, other = Model().identity, Model(str(tiny_model)).identity
    assert TokenPruning.asked(fitted)
    assert TokenPruning.asked(replace(fitted, space=other.space))
    assert not TokenPruning.asked(replace(fitted, text_side=other.text_side))
    assert Model(str(tiny_model)).text_encoder().shortcut is None


@pytest.mark.real
def test_pruned_vectors_lie_beside_exact_ones(monkeypatch):
    texts = ["owl", "zwei kinder spielen am strand", "a man repairs a red bicycle outside a shop", "雪 " * 30]

    def embed(level):
        monkeypatch.setenv("BABELENS_PACE", level)
        model = Model()
        return model.text_key, model.text_encoder().embed(texts)

    (exact_key, exact), (key, pruned) = embed("exact"), embed("")
    assert key != exact_key
    assert 0.99 < (exact * pruned).sum(1).mean() < 0.9999
