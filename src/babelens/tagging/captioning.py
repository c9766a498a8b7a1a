"""A caption written by a small vision-language model, which is told the picture's tags."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from babelens.errors import BadInput, ModelError
from babelens.images.decoding import decode
from babelens.machine import require
from babelens.models.checkpoints import CAPTIONER, Checkpoint
from babelens.text.languages import closest

_PROMPT = "Write a brief one-sentence caption for the image."
_HINTS = "The image may show: {}. "
_MAX_HINTS = 5
_SIDE = 512
_PREAMBLE = re.compile(r"^(?:The|This) (?:image|picture) (?:shows|depicts) |^In this \w+,? (?:we|I) can see ")
# A full stop after a capital is an initial's.
_SENTENCE_END = re.compile(r"(?<=[^A-Z][.!?])(?<!\b(?:Mr|Ms|Dr|St)\.)\s+(?=[A-Z])|\n")


class Captioner:
    """The weights load at the first caption, so that a language can be refused before any download."""

    languages = frozenset({"en"})

    def __init__(self, model: str = CAPTIONER) -> None:
        require("train", "Writing captions")
        self._checkpoint = Checkpoint(model)

    @classmethod
    def check_language(cls, lang: str | None) -> None:
        if lang and closest(lang, cls.languages) is None:
            raise BadInput(
                f"Captions can be written only in English, not in {lang!r}. "
                "Give `babelens describe` your own candidate captions, which it ranks in any language."
            )

    def caption(self, image: Path | bytes, hints: Sequence[str] = ()) -> str:
        """One English sentence. `hints` are English tags, the surest first."""
        pixels = decode(image, _SIDE).pixels
        processor, network = self._loaded
        # Angle brackets could spell one of the model's own tokens, such as <image>.
        words = ", ".join(re.sub("[<>]", "", hint)[:60] for hint in hints[:_MAX_HINTS])
        request = (_HINTS.format(words) if words else "") + _PROMPT
        chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": request}]}]
        inputs = processor(
            text=processor.apply_chat_template(chat, add_generation_prompt=True),
            # Squashed as the processor would do it, which would first enlarge it to four times this.
            images=[pixels.resize((_SIDE, _SIDE))],
            do_resize=False,
            do_image_splitting=False,
            return_tensors="pt",
        )
        tokens = network.generate(**inputs, do_sample=False, max_new_tokens=48)
        answer = processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return first_sentence(answer)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        if self._checkpoint.settings().get("model_type") != "idefics3":
            raise ModelError(f"{self._checkpoint.name} is not a SmolVLM model. Name one such as {CAPTIONER}.")

        import torch
        import transformers

        from babelens.models.torch_towers import load_pretrained

        return (
            load_pretrained(transformers.AutoProcessor, self._checkpoint),
            load_pretrained(transformers.AutoModelForImageTextToText, self._checkpoint, dtype=torch.float32),
        )


def first_sentence(answer: str) -> str:
    sentence = _SENTENCE_END.split(_PREAMBLE.sub("", answer.strip()))[0].rstrip(" ,;:")
    ending = "." if sentence and not sentence.rstrip("\"'").endswith((".", "!", "?")) else ""
    return sentence[:1].upper() + sentence[1:] + ending
