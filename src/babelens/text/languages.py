"""Language tags. `langcodes` loads on first use, because most queries name no language."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from babelens.errors import BadInput

UNKNOWN = "und"

_SAME_IN_WRITING = {"no": "nb", "quy": "qu", "pbt": "ps", "fuv": "ff"}
_SEVERAL_SCRIPTS = {"zh", "yue", "sr"}
_MALFORMED_TAG = re.compile(r"[\d_!?.,;:]|^[A-Za-z]{,2}([ -]|$)")
"""Names are matched loosely, so that "en-" would pass for the language En."""
_LONGEST_TAG = 64
"""`langcodes` parses a tag's parts by recursion."""


@lru_cache(maxsize=1024)
def language_tag(lang: str) -> str:
    """The canonical BCP 47 tag for a tag, FLORES code or name: `pt_br`, `swh_Latn`, `German`, `Deutsch`."""
    import langcodes

    if len(lang) <= _LONGEST_TAG:
        with suppress(ValueError):
            if _names_a_language(tag := _standard(lang.strip())):
                return tag
        with suppress(LookupError):
            tag = _standard(str(langcodes.find(lang)))
            if _names_a_language(tag) and not _MALFORMED_TAG.search(lang):
                return tag
    raise BadInput(
        f"{lang[:40]!r} is not a known language. Give its name, or a tag such as de, ja, pt-BR or zh-Hant."
    )


def is_english_tag(tag: str) -> bool:
    return tag.partition("-")[0] == "en"


def language_name(lang: str, reader: str | None = "en") -> str:
    """What the `reader`'s language calls it. With None, what it calls itself."""
    import langcodes

    tag = language_tag(lang)
    return langcodes.Language.get(tag).display_name(language_tag(reader) if reader else tag)


def _standard(tag: str) -> str:
    """A script that the language is written in anyway is left out, so that `khk_Cyrl` is `mn`."""
    import langcodes

    language = langcodes.Language.get(langcodes.standardize_tag(tag, macro=True))
    usual = langcodes.Language.make(language.language).maximize().script
    script = "Kore" if language.script == "Hang" else language.script
    if script == usual and language.language not in _SEVERAL_SCRIPTS and not language.territory:
        return str(language.update_dict({"script": None}))
    return str(language)


def _names_a_language(tag: str) -> bool:
    """`und` and `x-...` are well formed, but do not."""
    import langcodes

    return langcodes.tag_is_valid(tag) and tag.split("-")[0] not in (UNKNOWN, "x")


def closest(lang: str, available: Iterable[str]) -> str | None:
    """The tag in `available`, as written there, that has the language and script of `lang`.

    CLDR's own matching is too generous for this: it offers Hindi for Bodo and Danish for Norwegian.
    """
    wanted = language_tag(lang)
    writing, region = _likely(wanted)

    def distance(tag: str) -> tuple[bool, bool, int]:
        return language_tag(tag) != wanted, _likely(tag)[1] != region, len(tag)

    return min((tag for tag in available if _likely(tag)[0] == writing), key=distance, default=None)


@lru_cache(maxsize=1024)
def _likely(lang: str) -> tuple[str, str | None]:
    """The written language and the region that a tag implies: `zh-TW` gives `zh-Hant` and `TW`."""
    import langcodes

    full = langcodes.Language.get(language_tag(lang)).maximize()
    language = _SAME_IN_WRITING.get(full.language or "", full.language)
    return f"{language}-{full.script}", full.territory
