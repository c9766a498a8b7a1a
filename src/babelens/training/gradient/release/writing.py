"""A trained model's files: weights, graphs, manifest and bundle.

- `babelens.json`: the format, and how each tower's input is prepared.
- `model.safetensors` and `config.json`: SigLIP 2 towers that kept their own head, in the published layout.
- `image/` and `text/`: any other tower, as safetensors and a float32 ONNX graph.
- `SPACE-TEXT.safetensors`: the bundle.
- `adapter/`: after a LoRA run on a SigLIP 2, only what changed. It works as a model by itself.
"""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import Tensor

from babelens.machine import scratch
from babelens.models.bundle import file_name
from babelens.models.encoders.adapters import ADAPTER, Adapter
from babelens.models.encoders.checkpoints import Checkpoint
from babelens.models.encoders.exported_towers import GRAPH, TOKENISER, WEIGHTS
from babelens.models.encoders.trained import ImageExport, Manifest, TextExport
from babelens.training.gradient.objectives.dual_encoder import DualEncoder
from babelens.training.gradient.release.exporting import write_graph
from babelens.training.gradient.release.refitting import refit
from babelens.training.gradient.towers.image_tower import ImageTower
from babelens.training.gradient.towers.layers import adapter_factors, merge_adapters
from babelens.training.gradient.towers.text_tower import TextTower
from babelens.training.gradient.towers.tower import Tower
from babelens.work import Progress

ADAPTER_FOLDER = "adapter"


def rehearse(model: DualEncoder) -> None:
    """What could fail at the end of a run fails now."""
    for tower in (model.image, model.text):
        if tower not in _compiled(model):
            with scratch() as folder:
                write_graph(tower, folder / GRAPH)


def write_model(model: DualEncoder, folder: Path, progress: Progress) -> None:
    bundle = refit(model.eval(), progress)
    progress("Writing the model", 0, 1)
    image, text, compiled = model.image, model.text, _compiled(model)
    logit_settings = {"logit_scale": model.log_scale[None], "logit_bias": model.bias[None]}
    adapter = _adapter(model, logit_settings)
    for tower in (image, text):
        merge_adapters(tower.backbone)
    if adapter:
        # Merged as it is for whoever gets the adapter alone, so that both have the same model to the bit.
        text.checkpoint.write_adapted(adapter, folder)
    elif compiled:
        _write_siglip(compiled, logit_settings, folder)
    Manifest(
        model.dimensions,
        None if image in compiled else _export_image(image, folder / "image"),
        None if text in compiled else _export_text(text, folder / "text"),
    ).write(folder)
    bundle_name = file_name(Checkpoint(str(folder)).identity)
    bundle.save(folder / bundle_name)
    if adapter:
        adapter.save(folder / ADAPTER_FOLDER / ADAPTER)
        bundle.save(folder / ADAPTER_FOLDER / bundle_name)
    progress("Writing the model", 1, 1)


def _compiled(model: DualEncoder) -> list[Tower[Any]]:
    """The compiler makes a far faster graph than an export does. A folder has room for one SigLIP."""
    towers: list[Tower[Any]] = [model.image, model.text]
    known = [tower for tower in towers if tower.keeps_head and tower.checkpoint.is_siglip2]
    return known if model.adapts else known[:1]


def _adapter(model: DualEncoder, logit_settings: Mapping[str, Tensor]) -> Adapter | None:
    """If the model is a SigLIP 2 in which only LoRA's factors were trained."""
    towers = _compiled(model)
    if len(towers) < 2 or not all(tower.untouched or tower.recipe.lora_rank for tower in towers):
        return None
    tensors = dict(logit_settings)
    for tower in towers:
        tensors |= adapter_factors(tower.backbone, tower.parts[0])
    parent = model.text.checkpoint
    arrays = {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
    return Adapter(parent.name, [parent.identity.space, parent.identity.text_side], arrays)


def _write_siglip(towers: Sequence[Tower[Any]], weights: dict[str, Tensor], folder: Path) -> None:
    for tower in towers:
        weights |= tower.backbone.state_dict(prefix=f"{tower.parts[0]}.")
    _save(weights, folder / WEIGHTS)
    towers[0].checkpoint.copy_settings(folder)


def _export_image(tower: ImageTower, folder: Path) -> ImageExport:
    digest = _export(tower, tower.framing, folder)
    return ImageExport(tower.checkpoint.identity.space if tower.untouched else digest, tower.framing)


def _export_text(tower: TextTower, folder: Path) -> TextExport:
    digest = _export(tower, tower.tokeniser.wording, folder)
    tower.tokeniser.backend.save(str(folder / TOKENISER), pretty=False)
    table = next(name for name, weight in tower.backbone.named_parameters() if weight is tower.table)
    return TextExport(digest, tower.tokeniser.wording, table)


def _export(tower: Tower[Any], preparation: object, folder: Path) -> str:
    """The encoder in Hugging Face's layout, its heads, and its graph. Returns a digest of the whole tower."""
    folder.mkdir()
    tower.backbone.config.save_pretrained(folder)
    heads = tower.own_head.state_dict(prefix="own_head.") | tower.projection.state_dict(prefix="projection.")
    _save(tower.backbone.state_dict(), folder / WEIGHTS)
    _save(heads, folder / "heads.safetensors")
    write_graph(tower, folder / GRAPH)
    digest = hashlib.sha256(repr([preparation, tower.recipe.pooling]).encode())
    for _, weight in sorted(tower.state_dict().items()):
        digest.update(weight.cpu().contiguous().numpy().data)
    return digest.hexdigest()[:16]


def _save(weights: Mapping[str, Tensor], file: Path) -> None:
    seen: set[int] = set()
    apart = {}
    for name, weight in weights.items():  # safetensors refuses tied weights.
        apart[name] = weight.clone() if weight.data_ptr() in seen else weight.detach().contiguous()
        seen.add(weight.data_ptr())
    save_file(apart, file, {"format": "pt"})
    file.chmod(0o644)
