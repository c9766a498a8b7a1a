"""A translation model from Hugging Face, run on this machine."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from babelens.curation.devices import OnDevice
from babelens.curation.translators.translating import SourceText
from babelens.errors import BadInput, ModelError
from babelens.machine import require
from babelens.models.encoders.checkpoints import Checkpoint
from babelens.text.languages import closest, language_tag
from babelens.work import batched

DEFAULT_TRANSLATOR = "google/madlad400-3b-mt"

_MADLAD = re.compile(r"<2([a-z]{2,3}(?:_[A-Za-z]+)*)>")
_NLLB = re.compile(r"([a-z]{3}_[A-Z][a-z]{3})")
_T5_TASK = re.compile(r"translation_([a-z]+)_to_([a-z]+)")
_T5_PROMPT = re.compile(r"translate (\w+) to (\w+): ")


class Local:
    """MADLAD-400 and NLLB list their languages among their tokens, and T5 among its tasks."""

    def __init__(self, model: str = DEFAULT_TRANSLATOR) -> None:
        require("train", "Translating with a local model")
        self._checkpoint = Checkpoint(model)
        self.name = self._checkpoint.name
        self._network = OnDevice(self._load)

    @property
    def key(self) -> str:
        return self._checkpoint.key

    def knows(self, source: str, target: str) -> bool:
        codes = [self._code(source), self._code(target)]
        # T5 learnt to translate between English and each of the others.
        return all(codes) and (not self._names or "English" in codes)

    def translate(self, captions: Sequence[SourceText], target: str, variants: int) -> list[list[str]]:
        from_code, to_code = self._code(captions[0].lang), self._code(target) or ""
        prefix, options = "", {}
        if self._names:
            prefix = f"translate {from_code} to {to_code}: "
        elif _MADLAD.fullmatch(to_code):
            prefix = f"{to_code} "
        else:
            self._tokeniser.src_lang = from_code
            options = {"forced_bos_token_id": self._tokeniser.convert_tokens_to_ids(to_code)}
        inputs = self._tokeniser([prefix + c.text for c in captions], padding=True, return_tensors="pt")
        tokens = self._network.run(
            lambda network: network.generate(
                **inputs.to(network.device),
                do_sample=False,
                num_beams=variants,
                num_return_sequences=variants,
                max_length=3 * inputs["input_ids"].shape[1] + 16,
                **options,
            )
        )
        texts = self._tokeniser.batch_decode(tokens, skip_special_tokens=True)
        # A translation that never reached its end was cut off. NLLB also starts with the end's token.
        whole = (tokens[:, 1:] == self._tokeniser.eos_token_id).any(1).tolist()
        texts = [text if ended else "" for text, ended in zip(texts, whole, strict=True)]
        return list(batched(texts, variants))

    def _code(self, lang: str) -> str | None:
        tag = closest(lang, self._codes)
        return self._codes[tag] if tag else None

    @cached_property
    def _codes(self) -> dict[str, str]:
        """What the model calls each language."""
        if self._names:
            return self._names
        codes = {}
        for token in sorted(self._tokeniser.get_vocab()):
            if named := _MADLAD.fullmatch(token) or _NLLB.fullmatch(token):
                with suppress(BadInput):
                    codes[language_tag(named[1])] = token
        if not codes:
            raise ModelError(
                f"{self.name} does not list its languages. Name a MADLAD-400, NLLB or T5 model, "
                f"such as {DEFAULT_TRANSLATOR}."
            )
        return codes

    @cached_property
    def _names(self) -> dict[str, str]:
        """T5's. Empty for the other families."""
        names: dict[str, str] = {}
        for task, settings in (self._checkpoint.settings().get("task_specific_params") or {}).items():
            tags, words = _T5_TASK.fullmatch(task), _T5_PROMPT.match(settings.get("prefix", ""))
            if tags and words:
                names |= zip(tags.groups(), words.groups(), strict=True)
        return names

    @cached_property
    def _tokeniser(self) -> Any:
        import transformers

        from babelens.models.encoders.torch_towers import load_pretrained

        return load_pretrained(transformers.AutoTokenizer, self._checkpoint)

    def _load(self, dtype: Any) -> Any:
        import transformers

        from babelens.models.encoders.torch_towers import load_weights

        network = load_weights(transformers.AutoModelForSeq2SeqLM, self._checkpoint, dtype=dtype)
        # MADLAD stores only the decoder's copy, and some versions of transformers then give the encoder the
        # output layer's weights instead.
        network.get_encoder().set_input_embeddings(network.get_decoder().get_input_embeddings())
        return network.eval()
