"""Texts in a language, each with its English: sentence pairs, word lists, glossaries and matched captions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from babelens.datasets.tables import Row, read_table
from babelens.errors import BadInput, TooLarge
from babelens.text.languages import closest, language_tag
from babelens.text.normalise import normalise
from babelens.text.words import words_of

MAX_PAIRS = 200_000
MAX_WORDS = 100

_ALIASES = {
    "en": ["english", "eng", "en-us", "en-gb"],
    "term": ["jargon"],
    "meaning": ["definition"],
    "image": ["image_id", "file", "filename"],
    "caption": [],
    "lang": ["language"],
}
_ANY_LANGUAGE = ("target", "translation", "text", "word", "sentence")


@dataclass(frozen=True)
class Pair:
    """Normalised."""

    text: str
    english: tuple[str, ...]
    """Its translation, or the English captions of its image."""


@dataclass
class Pairs:
    pairs: list[Pair] = field(default_factory=list)
    jargon: bool = False
    skipped: list[str] = field(default_factory=list)
    """For each row that was left out: its file, line and reason."""


def read_pairs(files: Sequence[Path], lang: str) -> Pairs:
    """The files together. Captions are matched by image, across files."""
    found, kinds = Pairs(), set()
    captions: dict[str, dict[str, list[str]]] = {"en": defaultdict(list), lang: defaultdict(list)}
    for number, (file, row, columns) in enumerate(_rows(files, lang), 1):
        if number > 2 * MAX_PAIRS or len(found.pairs) >= MAX_PAIRS:
            raise TooLarge(f"There are over {MAX_PAIRS:,} pairs. Take a sample; the gain is small by then.")
        kinds.add(columns[0] == "term")
        text, other = (str(row.cells.get(column) or "") for column in columns)
        spoken = _caption_language(file, row, lang) if columns[0] == "caption" else lang
        if spoken is None:
            continue
        text, english = normalise(text, spoken), normalise(other, "en")
        if not (words_of(text) and words_of(english)):
            found.skipped.append(f"{file}, line {row.line}: one side is empty")
        elif max(len(text.split()), len(english.split())) > MAX_WORDS or len(text + english) > 20 * MAX_WORDS:
            found.skipped.append(f"{file}, line {row.line}: over {MAX_WORDS} words")
        elif columns[0] == "caption":
            captions[spoken][other].append(text)
        else:
            found.pairs.append(Pair(text, (english,)))
    if len(kinds) > 1:
        raise BadInput("A glossary of jargon makes a pack of its own. Learn it apart from the other files.")
    for image, texts in captions[lang].items() if lang != "en" else ():
        if english_captions := tuple(captions["en"].get(image, ())[:5]):
            found.pairs += [Pair(text, english_captions) for text in texts]
        else:
            found.skipped += [f"{image} has no English caption"] * len(texts)
    found.pairs, found.jargon = list(dict.fromkeys(found.pairs)), kinds == {True} or lang == "en"
    return found


def _rows(files: Sequence[Path], lang: str) -> Iterator[tuple[Path, Row, tuple[str, str]]]:
    """Each row, with its columns for the text and for the English (or the image)."""
    for file in files:
        rows = _read(file)
        if (first := next(rows, None)) is None:
            raise BadInput(f"{file} has no rows under its header.")
        columns = _columns(file, list(first.cells), lang)
        yield from ((file, row, columns) for row in chain([first], rows))


def _read(file: Path) -> Iterator[Row]:
    """Asking for a column by name finds the header under any title rows."""
    for required in (["en"], ["term"], ["caption"]):
        rows = read_table(file, required, _ALIASES)
        with suppress(BadInput, StopIteration):
            return chain([next(rows)], rows)
    return read_table(file, (), _ALIASES)


def _columns(file: Path, header: list[str], lang: str) -> tuple[str, str]:
    for pair in [("caption", "image"), ("term", "meaning"), ("term", "en")]:
        if set(pair) <= set(header):
            return pair
    if "en" not in header:
        raise BadInput(
            f"{file} starts with {str(header)[:120]}, and no column is named en. "
            f"Add a header: `en` and `{lang}` for translations, `term` and `meaning` for jargon, "
            "or `image`, `lang` and `caption`."
        )
    others = {name: _language_of(name) for name in header if name not in ("en", "id")}
    own = [name for name, tag in others.items() if tag and closest(lang, [tag])]
    unnamed = [name for name, tag in others.items() if not tag or name.lower() in _ANY_LANGUAGE]
    if len(fitting := own or unnamed) == 1:
        return fitting[0], "en"
    raise BadInput(
        f"{file} has no `{lang}` column beside `en`, only {str(list(others))[:120]}. "
        f"Is {lang} the right language?"
    )


def _caption_language(file: Path, row: Row, lang: str) -> str | None:
    """None for a third language, which a data set may well hold."""
    if not (tag := _language_of(str(row.cells.get("lang") or ""))):
        raise BadInput(
            f"{file}, line {row.line}: a caption needs its language, such as en or {lang}, under `lang`."
        )
    return closest(tag, ["en", lang])


def _language_of(name: str) -> str | None:
    try:
        return language_tag(name)
    except BadInput:
        return None
