"""Texts in a language, each with its English: sentence pairs, word lists, glossaries and matched captions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from babelens.datasets.tables import TableRow, read_table
from babelens.datasets.tables.columns import MissingColumn
from babelens.errors import BadInput, TooLarge
from babelens.text import corpus
from babelens.text.languages import closest, language_name, language_tag
from babelens.text.normalise import normalise
from babelens.text.words import words_of

MAX_PAIRS = 200_000
MAX_WORDS = 100
MAX_CHARACTERS = 2000

_ALIASES = {
    "en": ["english", "eng", "en-us", "en-gb"],
    "term": ["jargon"],
    "meaning": ["definition"],
    "image": ["image_id", "file", "filename"],
    "caption": [],
    "lang": ["language"],
}
_TOO_MANY = f"There are over {MAX_PAIRS:,} pairs. Take a sample; the gain is small by then."
_ANY_LANGUAGE = ("target", "translation", "text", "word", "sentence")
_HEADINGS = ("source", "src", "tgt", "meaning", "definition", *_ANY_LANGUAGE)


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
            raise TooLarge(_TOO_MANY)
        kinds.add(columns[0] == "term")
        if any(isinstance(row.cells.get(column), list | dict | bytes) for column in columns):
            raise BadInput(f"{file}, line {row.line}: a side is not text. Give one pair of texts a row.")
        text, other = map(row.text, columns)
        spoken = _caption_language(file, row, lang) if columns[0] == "caption" else lang
        if spoken is None:
            continue
        if len(text + other) > MAX_CHARACTERS:  # Before normalising, which is slow on a pile of accents.
            found.skipped.append(f"{file}, line {row.line}: over {MAX_CHARACTERS:,} characters")
            continue
        text, english = normalise(text, spoken), normalise(other, "en")
        if not (words_of(text) and words_of(english)):
            found.skipped.append(f"{file}, line {row.line}: one side is empty")
        elif max(len(text.split()), len(english.split())) > MAX_WORDS:
            found.skipped.append(f"{file}, line {row.line}: over {MAX_WORDS} words")
        elif columns[0] == "caption":
            captions[spoken][other].append(text)
        else:
            found.pairs.append(Pair(text, (english,)))
    if len(kinds) > 1:
        raise BadInput("A glossary of jargon makes a pack of its own. Learn it apart from the other files.")
    foreign_captions = {} if lang == "en" else captions[lang]
    for image, texts in foreign_captions.items():
        if english_captions := tuple(captions["en"].get(image, ())[:5]):
            found.pairs += [Pair(text, english_captions) for text in texts]
        else:
            found.skipped += [f"{image} has no English caption"] * len(texts)
    distinct = list(dict.fromkeys(found.pairs))
    if len(distinct) > MAX_PAIRS:
        raise TooLarge(_TOO_MANY)
    repeats = ["a repeated pair"] * (len(found.pairs) - len(distinct))
    return Pairs(distinct, kinds == {True} or lang == "en", found.skipped + repeats)


def _rows(files: Sequence[Path], lang: str) -> Iterator[tuple[Path, TableRow, tuple[str, str]]]:
    """Each row, with its columns for the text and for the English (or the image)."""
    for file in files:
        rows = _under_header(file) or _without_header(file, lang)
        if (first := next(rows, None)) is None:
            raise BadInput(f"{file} has no rows under its header.")
        if first.line > 2:  # What was taken for a header may be a headerless word list's row for "English".
            with suppress(BadInput):
                rows = _without_header(file, lang)
                first = next(rows)
        columns = _columns(file, list(first.cells), lang)
        yield from ((file, row, columns) for row in chain([first], rows))


def _under_header(file: Path) -> Iterator[TableRow] | None:
    """Names find the header under any title rows. `en` comes last, as a caption's row holds it too."""
    for names in (["caption", "image"], ["term", "meaning"], ["en"]):
        rows = read_table(file, names, _ALIASES)
        with suppress(MissingColumn):
            return chain(list(islice(rows, 1)), rows)
    return None


def _without_header(file: Path, lang: str) -> Iterator[TableRow]:
    """Two columns from the first line on, of which just one is English."""
    rows = read_table(file)
    head = list(islice(rows, 200))
    top = list(head[0].cells) if head else []
    shares = {name: _english_share([row.text(name) for row in head]) for name in top}
    if len(top) == 2 and head[0].line <= 2 and len(head) >= 5:
        own, english = sorted(top, key=shares.__getitem__)
        named = own.lower() in _HEADINGS or english.lower() in _HEADINGS or _is_heading_of(lang, own)
        # A column headed by another language's tag is a mistake to report, not a pair.
        if shares[english] > max(0.5, 2 * shares[own]) and (named or not _language_of(own) or len(own) > 2):
            first = [] if named or head[0].line == 1 else [TableRow(1, {own: own, english: english})]
            return (
                TableRow(row.line, {lang: row.cells.get(own), "en": row.cells.get(english)})
                for row in chain(first, head, rows)
            )
    raise _no_header(file, top, lang)


def _english_share(texts: Sequence[str]) -> float:
    known = set(words_of(" ".join(corpus.lines("queries")).lower()))
    words = words_of(" ".join(texts).lower())
    return sum(word in known for word in words) / max(len(words), 1)


def _no_header(file: Path, header: list[str], lang: str) -> BadInput:
    shown = f": {str(header)[:120]}" if header else ""
    return BadInput(
        f"{file} has no header that says which column is English{shown}. "
        f"Start it with `en` and `{lang}` for translations, `term` and `meaning` for jargon, "
        "or `image`, `lang` and `caption`."
    )


def _columns(file: Path, header: list[str], lang: str) -> tuple[str, str]:
    for pair in [("caption", "image"), ("term", "meaning"), ("term", "en")]:
        if set(pair) <= set(header):
            return pair
    if "en" not in header:
        raise _no_header(file, header, lang)
    others = [name for name in header if name != "en" and (name != "id" or lang == "id")]
    own = [name for name in others if _is_heading_of(lang, name)]
    unnamed = [name for name in others if not _language_of(name) or name.lower() in _HEADINGS]
    fitting = own or unnamed
    if len(fitting) == 1:
        return fitting[0], "en"
    raise BadInput(
        f"{file} has no single `{lang}` column beside `en`, only {str(others)[:120]}. "
        f"Is {lang} the right language?"
    )


def _is_heading_of(lang: str, heading: str) -> bool:
    """By its tag or by its English name, which several languages may share."""
    base = lang.partition("-")[0]
    if (tag := _language_of(heading)) and (tag == base or closest(lang, [tag])):
        return True
    return heading.lower() == language_name(base).partition(" (")[0].lower()


def _caption_language(file: Path, row: TableRow, lang: str) -> str | None:
    """None for a third language, which a data set may well hold."""
    if not (tag := _language_of(row.text("lang"))):
        raise BadInput(
            f"{file}, line {row.line}: a caption needs its language, such as en or {lang}, under `lang`."
        )
    return closest(tag, ["en", lang])


def _language_of(name: str) -> str | None:
    try:
        return language_tag(name)
    except BadInput:
        return None
