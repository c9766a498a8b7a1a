"""The user's own labels: a plain list, or a taxonomy written as paths or as a table of parents."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from babelens.datasets.tables import delimited, format_of, read_json_document, read_table
from babelens.datasets.tables.columns import HEADER_WITHIN, Columns
from babelens.datasets.tables.lines import Line, read_lines
from babelens.errors import BadInput, TooLarge

MAX_ROWS = 200_000
MAX_LEVELS = 32

Lineage = tuple[str, ...]
_Entry = tuple[int, Lineage, Lineage]  # A line, its label, and its parent or nothing.

_COLUMNS = Columns(
    ["label"],
    {
        "label": ["labels", "label name", "category", "categories", "category name", "class", "classes",
                  "class name", "tag", "tags", "tag name", "keyword", "keywords", "name"],
        "parent": ["parent label", "parent category"],
    },
)  # fmt: skip
_TAXONOMY_ID = re.compile(r"(\d+ - |gid://\S+ +: )(?=\D)")
"""What Google's and Shopify's product taxonomies put before each path."""


def read_labels(path: Path) -> list[Lineage]:
    """Each label once, in file order and as written, after its ancestors: `("Animals", "Dog")`."""
    filled = (entry for entry in _entries(path) if entry[1])
    entries = list(islice(filled, MAX_ROWS + 1))
    if len(entries) > MAX_ROWS:
        raise TooLarge(f"{path} has over {MAX_ROWS:,} labels. List each once, or split the file.")
    if not entries:
        raise BadInput(f"{path} has no labels. Write one on each line.")
    by_name: dict[str, list[_Entry]] = defaultdict(list)
    copies: Counter[tuple[Lineage, Lineage]] = Counter()
    for entry in entries:
        copies[entry[1:]] += 1
        if copies[entry[1:]] <= 2:  # Even with its own line left out, a repeated row is still there.
            by_name[entry[1][-1].casefold()].append(entry)

    def lineage(line: int, label: Lineage, parent: Lineage) -> Lineage:
        start, visited = line, {line}
        while len(parent) == 1 and len(label) <= MAX_LEVELS:
            # A label may share its name with its parent, as in Shoes > Shoes.
            rows = [row for row in by_name[parent[0].casefold()] if row[0] != line]
            if not rows:
                break
            if len({row[1:] for row in rows}) > 1:
                raise BadInput(
                    f"{path}, line {line}: the parent {parent[0]!r} is on lines {rows[0][0]} and "
                    f"{rows[-1][0]}. Say which by its path, in the style of Animals > Bat."
                )
            line, above, parent = rows[0]
            if line in visited:
                raise BadInput(f"{path}, line {line}: {above[-1]!r} is its own ancestor. Change its parent.")
            visited.add(line)
            label = above + label
        if len(parent + label) > MAX_LEVELS:
            raise TooLarge(f"{path}, line {start}: the label has over {MAX_LEVELS} levels. Flatten it.")
        return parent + label

    return list(dict.fromkeys(lineage(*entry) for entry in entries))


def _entries(path: Path) -> Iterator[_Entry]:
    match format_of(path):
        case "delimited":
            return _text(path)
        case "workbook":
            return _workbook(path)
        case "json list" | "json lines":
            return _json(path)
    return _table(path)


def _text(path: Path) -> Iterator[_Entry]:
    head = list(islice(read_lines(path), HEADER_WITHIN))
    texts = [text for _, text in head]
    filled = [line for line in head if not delimited.is_blank(line[1])]
    if len(filled) == 1 and len(head) < HEADER_WITHIN:
        return _one_line(path, filled[0])
    return _table(path) if filled and _is_table(path, texts) else _list(path)


def _one_line(path: Path, line: Line) -> Iterator[_Entry]:
    number, text = line
    if len(_lineage(text)) > 1:  # A path, whose levels may hold commas.
        return _list(path)
    text = re.sub("[，、،]", ",", text)
    cells = max((delimited.split([text], delimiter)[0] for delimiter in delimited.DELIMITERS), key=len)
    if _COLUMNS.is_header(cells) and len(_COLUMNS.find(cells)) == len(cells):
        return iter(())
    return ((number, _lineage(cell), ()) for cell in cells)


def _workbook(path: Path) -> Iterator[_Entry]:
    from babelens.datasets.tables.workbooks import read_sheets

    sheet = next(iter(read_sheets(path).values()))
    rows = [(number, row) for number, row in enumerate(sheet, 1) if any(cell != "" for cell in row)]
    if any(len(row) > 1 for _, row in rows):
        return _table(path)
    texts = [str(row[0]) if row else "" for row in sheet[:HEADER_WITHIN]]
    # As in a CSV file, the header is the first row or follows an empty one.
    starts = [text for above, text in zip(["", *texts], texts, strict=False) if not above]
    if any(_COLUMNS.is_header([text]) for text in starts):
        return _table(path)
    return ((number, _lineage(row[0]), ()) for number, row in rows)


def _json(path: Path) -> Iterator[_Entry]:
    """A list of labels, alone or under a name such as "labels"; labels by number or by parent; or rows."""
    document = read_json_document(path)
    if isinstance(document, dict) and len(document) == 1:
        [(name, value)] = document.items()
        if isinstance(value, list | dict) and (name == "id2label" or _COLUMNS.is_header([name])):
            document = value
    is_row = isinstance(document, dict) and _COLUMNS.is_header(list(document))
    is_rows = isinstance(document, list) and any(isinstance(entry, dict) for entry in document)
    if document is None or is_row or is_rows:
        return _table(path)
    return ((number, lineage, ()) for number, lineage in enumerate(_branches(path, document, ()), 1))


def _branches(path: Path, node: object, above: Lineage) -> Iterator[Lineage]:
    if len(above) > MAX_LEVELS:
        raise TooLarge(f"{path}: {above[-1]!r:.60} is over {MAX_LEVELS} levels deep. Flatten it.")
    if isinstance(node, list) and node:
        for entry in node:
            if isinstance(entry, list):
                raise BadInput(f"{path}: {entry!r:.60} is no label. Write a flat list of texts.")
            yield from _branches(path, entry, above)
    elif isinstance(node, dict) and node:
        for name, value in node.items():
            if name.isdecimal():  # As in a model's id2label.
                yield from _branches(path, value, above)
            else:
                children = None if isinstance(value, int) else value
                yield from _branches(path, children, above + _lineage(name))
    else:
        yield above if node in ([], {}) else above + _lineage(node)


def _is_table(path: Path, texts: list[str]) -> bool:
    spreadsheet = path.suffix.lower() in (".csv", ".tsv")
    if header := delimited.named_header(texts, delimited.DELIMITERS, _COLUMNS):
        # "label" and "tag" are also things that photos show, so further down a list they are labels too.
        start, delimiter = header
        above = [text for text in texts[:start] if not text.startswith("sep=")]
        if all(map(delimited.is_blank, above)) or delimited.separators(texts[start], delimiter):
            return True
        if spreadsheet and delimited.is_blank(above[-1]):
            return True
    # Several columns without that name are an error to report, not labels to take whole.
    start, delimiter = delimited.likely_header(texts, delimited.DELIMITERS if spreadsheet else "\t")
    filled = [cell for cell in delimited.split(texts[start:], delimiter)[0] if cell]
    return len(filled) > 1 and delimited.separators(texts[start], delimiter) > 0


def _table(path: Path) -> Iterator[_Entry]:
    for row in read_table(path, _COLUMNS.required, _COLUMNS.aliases):
        label, parent = row.cells["label"], row.cells.get("parent")
        if isinstance(label, list | dict) or isinstance(parent, list | dict):
            raise BadInput(
                f"{path}, line {row.line}: a label and its parent must be text. Give each its own row."
            )
        yield row.line, _lineage(label), _lineage(parent)


def _list(path: Path) -> Iterator[_Entry]:
    head = [text for _, text in islice(read_lines(path), HEADER_WITHIN) if not _is_comment(text)]
    has_ids = all(_TAXONOMY_ID.match(text) for text in head if not delimited.is_blank(text))
    for number, text in read_lines(path):
        if _is_comment(text):
            continue
        if has_ids and (prefix := _TAXONOMY_ID.match(text)):
            text = text[prefix.end() :]
        if len(text) > delimited.MAX_CELL:
            raise TooLarge(
                f"{path}, line {number}: over {delimited.MAX_CELL:,} characters. Write one label on a line."
            )
        # A spreadsheet pads a row with separators, and quotes a label that holds one.
        label = text.strip().strip(",;\t")
        if quoted := re.fullmatch(r'"((?:[^"]|"")*+)"', label):
            label = quoted[1].replace('""', '"')
        yield number, _lineage(label), ()


def _is_comment(text: str) -> bool:
    """With its space, since #summer is a label."""
    return text.startswith("# ")


def _lineage(cell: object) -> Lineage:
    text = "" if cell is None else str(cell).strip()
    parts = tuple(part.strip() for part in re.split("[>›＞]", text))
    # In ">5 kg" the sign is part of the label.
    if all(parts):
        return parts
    return (text,) if text else ()
