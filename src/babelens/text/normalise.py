"""One spelling for all the forms that a reader takes for the same text."""

import re
import unicodedata

from babelens.text.languages import language_tag

# Applied before NFKC, which would turn the spacing accents into a space and a stray mark, and ™ into letters.
_MARKS = str.maketrans(
    dict.fromkeys("‘’‚‛‹›ʼ´′", "'")
    | dict.fromkeys("“”„‟«»″", '"')
    | dict.fromkeys("\u2010\u2011", "-")
    | {"゛": "\u3099", "゜": "\u309a", "™": ""}
)
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f"  # controls, other than white space
    "\xad\u034f\u200b\u2060-\u2064\ufeff"  # hints for line breaking, and the BOM
    "\u061c\u200e\u200f\u202a-\u202e\u2066-\u206f"  # text direction
    "\ufe00-\ufe0f\U000e0100-\U000e01ef"  # variation selectors
    "\u115f\u1160\ud800-\udfff\u0640]"  # Hangul fillers, lone surrogates, and Arabic tatweel
)
# Joiners are spelling in Arabic script, the scripts of South and South-East Asia, Mongolian and emoji.
_IDLE_JOINER = re.compile(
    "(?<![\u0600-\u0dff\u1000-\u109f\u1780-\u18af\u2600-\u27bf\U0001f000-\U0001faff])[\u200c\u200d]"
)
_TURKISH = re.compile("[İıĞğ]")
_FINAL_SIGMA = re.compile(r"(?<=[ά-ώ])σ\b")
# Thai and Lao SARA AM as NFKC splits it, or as people type it, with the tone mark in the middle.
_SARA_AM = re.compile("\u0e4d([\u0e48-\u0e4b]?)\u0e32|\u0ecd([\u0ec8-\u0ecb]?)\u0eb2")
# Whole Vietnamese syllables only, which spares Noé, Chloé, cioè and Portuguese doá-lo.
_LATE_TONE = re.compile(
    r"\b((?:[ckt]h|n[gh]|tr|[dđghlstx])?(?=o[àáảãạ])"
    r"|(?:[ck]h|n[gh]|[hltx])?(?=o[èéẻẽẹ])"
    r"|(?:[ckpt]h|n[gh]|tr|[dhlstx])?(?=u[ỳýỷỹỵ]))"
    r"(.)(.)\b(?!-l[oa]s?\b)"
)


def normalise(text: str, lang: str | None = None) -> str:
    """`text` as every model sees it: NFKC, lower case, single spaces and nothing invisible. Idempotent."""
    turkish = language_tag(lang).split("-")[0] in ("tr", "az") if lang is not None else None
    # One step can expose work for an earlier one, as when a dropped joiner lets an accent compose.
    while (simpler := _simplify(text, turkish)) != text:
        text = simpler
    return text


def _simplify(text: str, turkish: bool | None) -> str:
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text).translate(_MARKS))
    if turkish or (turkish is None and _TURKISH.search(text)):
        text = text.replace("I", "ı")
    text = text.lower().replace("i\u0307", "i")
    if not text.isascii():
        text = _IDLE_JOINER.sub("", text)
        text = _FINAL_SIGMA.sub("ς", text)
        text = _SARA_AM.sub(_composed_am, text)
        text = _LATE_TONE.sub(_early_tone, text)
    return " ".join(text.split())


def _composed_am(match: re.Match[str]) -> str:
    thai_tone, lao_tone = match.groups()
    return f"{thai_tone}\u0e33" if lao_tone is None else f"{lao_tone}\u0eb3"


def _early_tone(match: re.Match[str]) -> str:
    onset, glide, toned = match.groups()
    vowel, tone = tuple(unicodedata.normalize("NFD", toned))
    return onset + unicodedata.normalize("NFC", glide + tone) + vowel
