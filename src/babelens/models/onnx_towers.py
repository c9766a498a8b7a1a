"""The tuned CPU path: each tower's input preparation, around its compiled graph."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from babelens.models.compiled import Tower
from babelens.models.tokens import read_tokens, word_pieces, write_token_table, write_vocabulary
from babelens.vectors import Array, Vectors
from babelens.work import in_parallel

if TYPE_CHECKING:
    from PIL.Image import Image

    from babelens.models.compiler.graph import Graph

PROBE_PHOTOS = Path(__file__).parent / "compiler" / "probes"
_PROBE_TEXTS = ["dog", "an astronaut in an orange suit smiles beside a flag", "一杯咖啡", "кошка на диване"]


class SiglipImages(Tower):
    name = "image"
    smooth = True
    batch_size = 1

    def prepare(self, image: "Image") -> Array:
        pixels = np.asarray(image.resize((self.side, self.side), self._resample))
        count = self.side // self._patch
        kept = count * self._patch
        patches = pixels[:kept, :kept].reshape(count, self._patch, count, -1)
        return patches.transpose(0, 2, 1, 3).reshape(count * count, -1)

    def embed(self, prepared: Sequence[Array]) -> Vectors:
        return np.stack([self.run(patches) for patches in prepared])

    def write(self, folder: Path) -> None:
        preprocessing = self.checkpoint.preprocessing()
        patch = self.checkpoint.settings()["vision_config"].get("patch_size", 16)
        shape = [preprocessing["size"]["height"], patch, preprocessing["resample"]]
        (folder / "input.json").write_text(json.dumps(shape), "ascii")

    def open(self, folder: Path) -> None:
        shape: list[int] = json.loads((folder / "input.json").read_bytes())
        self.side, self._patch, self._resample = shape

    def build(self, graph: "Graph") -> str:
        from babelens.models.compiler.towers import siglip_image

        return siglip_image(graph, self.checkpoint)

    def probes(self) -> list[Array]:
        from babelens.images.decoding import decode

        return [self.prepare(decode(file, self.side).pixels) for file in sorted(PROBE_PHOTOS.glob("*.jpg"))]


class _TextTower(Tower):
    table: str
    positions: str

    def fits(self, text: str) -> bool:
        return len(self.tokenise(text)) <= self._length

    def embed(self, texts: Sequence[str]) -> Vectors:
        each = map if len(texts) == 1 else in_parallel
        return np.stack(list(each(lambda text: self.run(self._rows(text)), texts)))

    def tokenise(self, text: str) -> list[int]:
        raise NotImplementedError

    def write(self, folder: Path) -> None:
        write_token_table(folder / "tokens", self.checkpoint.pieces(self.table))
        (folder / "input.json").write_text(json.dumps(self.checkpoint[self.positions].shape), "ascii")

    def open(self, folder: Path) -> None:
        shape: list[int] = json.loads((folder / "input.json").read_bytes())
        self._folder, (self._length, self._width) = folder, shape

    def probes(self) -> list[Array]:
        return [self._rows(text) for text in _PROBE_TEXTS]

    def _rows(self, text: str) -> Array:
        return read_tokens(self._folder / "tokens", self._width, self.tokenise(text)[: self._length])


class SiglipTexts(_TextTower):
    name = "text"
    table = "text_model.embeddings.token_embedding.weight"
    positions = "text_model.embeddings.position_embedding.weight"

    def tokenise(self, text: str) -> list[int]:
        """The tower was trained on padded text with no mask, so the padding is part of its input."""
        ids = [*self._tokeniser.encode(text), self._tokeniser.eos_id()]
        return ids + [self._tokeniser.pad_id()] * (self._length - len(ids))

    def write(self, folder: Path) -> None:
        super().write(folder)
        shutil.copyfile(self.checkpoint.folder / "tokenizer.model", folder / "tokenizer.model")

    def open(self, folder: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        super().open(folder)
        self._tokeniser = SentencePieceProcessor(model_proto=(folder / "tokenizer.model").read_bytes())

    def build(self, graph: "Graph") -> str:
        from babelens.models.compiler.towers import siglip_text

        return siglip_text(graph, self.checkpoint)


class BertTexts(_TextTower):
    name = "language"
    table = "embeddings.word_embeddings.weight"
    positions = "embeddings.position_embeddings.weight"

    def tokenise(self, text: str) -> list[int]:
        return word_pieces(self._folder / "vocabulary", text)

    def write(self, folder: Path) -> None:
        super().write(folder)
        pieces = (self.checkpoint.folder / "vocab.txt").read_text("utf-8").removesuffix("\n").split("\n")
        write_vocabulary(folder / "vocabulary", pieces)

    def build(self, graph: "Graph") -> str:
        from babelens.models.compiler.towers import bert

        return bert(graph, self.checkpoint)
