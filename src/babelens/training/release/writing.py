"""A trained model's files: weights, graphs, manifest and bundle."""

import hashlib
import shutil
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from babelens.errors import ModelError
from babelens.models.bundle import file_name
from babelens.models.checkpoints import Checkpoint
from babelens.models.exported_towers import GRAPH, TOKENISER, WEIGHTS, ExportedImages, ExportedTexts
from babelens.models.trained import ImageExport, Manifest, TextExport
from babelens.training.gradient import image_tower, layers, text_tower
from babelens.training.gradient.dual_encoder import DualEncoder, vectors
from babelens.training.gradient.tower import Tower
from babelens.training.release.refitting import refit
from babelens.vectors import Vectors, unit
from babelens.work import Progress

_SETTINGS = ["config.json", "*processor_config.json", "tokenizer*", "special_tokens_map.json"]
_AGREEMENT = 0.999


def write_model(model: DualEncoder, folder: Path, progress: Progress) -> None:
    """The towers cannot be trained on afterwards."""
    model.eval()
    bundle = refit(model, progress)
    progress("Writing the model", 0, 1)
    image, text = model.image, model.text
    for tower in (image, text):
        layers.merge_adapters(tower.backbone)
    model.cpu().requires_grad_(False)
    model.runtime.device = torch.device("cpu")
    # The compiler makes a far faster graph than an export does. One folder holds one SigLIP layout.
    native: list[Tower[Any]] = [t for t in (image, text) if t.keeps_head and t.checkpoint.is_siglip2]
    native = native if model.adapts else native[:1]
    if native:
        _write_siglip(native, {"logit_scale": model.log_scale[None], "logit_bias": model.bias[None]}, folder)
    Manifest(
        model.dimensions,
        None if image in native else _export_image(image, folder / "image"),
        None if text in native else _export_text(text, folder / "text"),
    ).write(folder)
    bundle.save(folder / file_name(Checkpoint(str(folder)).identity))
    progress("Writing the model", 1, 1)


def _write_siglip(towers: Sequence[Tower[Any]], weights: dict[str, Tensor], folder: Path) -> None:
    for tower in towers:
        weights |= tower.backbone.state_dict(prefix=f"{tower.parts[0]}.")
    _save(weights, folder / WEIGHTS)
    for pattern in _SETTINGS:
        for file in towers[0].checkpoint.folder.glob(pattern):
            shutil.copyfile(file, folder / file.name)


def _export_image(tower: image_tower.ImageTower, folder: Path) -> ImageExport:
    digest = _write_weights(tower, tower.framing, folder)
    export = ImageExport(tower.checkpoint.identity.space if tower.untouched else digest, tower.framing)
    pixels = tower.inputs(image_tower.PROBES)["pixel_values"]
    _trace(_Pixels(tower), pixels[:1], folder, {})
    expected = tower.projection(tower.pool({"pixel_values": pixels}))
    _check(tower, ExportedImages(folder, export).embed(list(pixels.numpy())), expected.numpy())
    return export


def _export_text(tower: text_tower.TextTower, folder: Path) -> TextExport:
    wording = tower.tokeniser.wording
    table = next(name for name, weight in tower.backbone.named_parameters() if weight is tower.table)
    export = TextExport(_write_weights(tower, wording, folder), wording, table)
    tower.tokeniser.backend.save(str(folder / TOKENISER), pretty=False)
    expected = vectors(lambda texts: tower.projection(tower.pool(tower.inputs(texts))), text_tower.PROBES)
    ids = tower.tokenise(text_tower.PROBES[1]).ids
    _trace(_Rows(tower, ids), tower.table[ids], folder, {"x": {0: "tokens"}})
    _check(tower, ExportedTexts(folder, export).embed(text_tower.PROBES), expected)
    return export


class _Pixels(nn.Module):
    def __init__(self, tower: Tower[Any]) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, pixels: Tensor) -> Any:
        return self.tower.projection(self.tower.pool({"pixel_values": pixels}))


class _Rows(nn.Module):
    """Takes the tokens' rows in place of their numbers. Not every encoder has `inputs_embeds`."""

    def __init__(self, tower: Tower[Any], ids: list[int]) -> None:
        super().__init__()
        self.tower, self._ordinary, self._last = tower, ids[1], ids[-1]

    def forward(self, rows: Tensor) -> Any:
        # The numbers still tell RoBERTa that nothing is padding, and CLIP where the text ends.
        ones = torch.ones_like(rows[:, 0], dtype=torch.long)
        ids = torch.cat([ones[1:] * self._ordinary, ones[:1] * self._last])[None]
        with layers.skipping([self.tower.backbone.get_input_embeddings()], rows[None]):
            return self.tower.projection(self.tower.pool({"input_ids": ids}))


def _trace(
    module: nn.Module, example: Tensor, folder: Path, dynamic: Mapping[str, Mapping[int, str]]
) -> None:
    # Tracing takes a second where `torch.export` takes a minute. What it warns of, `_check` would find.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            (example,),
            str(folder / GRAPH),
            input_names=["x"],
            dynamic_axes=dynamic,
            opset_version=20,
            dynamo=False,
        )


def _check(tower: Tower[Any], found: Vectors, expected: Vectors) -> None:
    if not (agreement := float(np.min((found * unit(expected)).sum(1)))) >= _AGREEMENT:
        raise ModelError(
            f"{tower.recipe.model} does not export to ONNX faithfully (cosine {agreement:.3f}). "
            f"Set {tower.side}.model to another."
        )


def _write_weights(tower: Tower[Any], preparation: object, folder: Path) -> str:
    """The encoder in Hugging Face's layout, and the heads beside it. Returns a digest of the whole tower."""
    folder.mkdir()
    tower.backbone.config.save_pretrained(folder)
    heads = tower.own_head.state_dict(prefix="own_head.") | tower.projection.state_dict(prefix="projection.")
    _save(tower.backbone.state_dict(), folder / WEIGHTS)
    _save(heads, folder / "heads.safetensors")
    digest = hashlib.sha256(repr([preparation, tower.recipe.pooling]).encode())
    for _, weight in sorted(tower.state_dict().items()):
        digest.update(weight.contiguous().numpy().data)
    return digest.hexdigest()[:16]


def _save(weights: Mapping[str, Tensor], file: Path) -> None:
    seen: set[int] = set()
    apart = {}
    for name, weight in weights.items():  # safetensors refuses tied weights.
        apart[name] = weight.clone() if weight.data_ptr() in seen else weight.detach().contiguous()
        seen.add(weight.data_ptr())
    save_file(apart, file, {"format": "pt"})
    file.chmod(0o644)
