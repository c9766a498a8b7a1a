"""Language tags. `langcodes` loads on first use, because most queries name no language."""

from collections.abc import Iterable
from functools import lru_cache

from babelens.errors import BadInput

UNKNOWN = "und"

_LONGEST_TAG = 64
"""`langcodes` parses a tag's parts by recursion."""


@lru_cache(maxsize=1024)
def language_tag(lang: str) -> str:
    """The canonical BCP 47 form of `lang`: `deu` gives `de`, and `pt_br` gives `pt-BR`."""
    import langcodes

    try:
        tag = langcodes.standardize_tag(lang.strip(), macro=True) if len(lang) <= _LONGEST_TAG else UNKNOWN
        # `und` and `x-...` are well formed, but name no language.
        if langcodes.tag_is_valid(tag) and tag.split("-")[0] not in (UNKNOWN, "x"):
            return tag
    except ValueError:
        pass
    raise BadInput(f"{lang[:40]!r} is not a known language tag. Use one such as de, ja, pt-BR or zh-Hant.")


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
    language = "nb" if full.language == "no" else full.language
    return f"{language}-{full.script}", full.territory
