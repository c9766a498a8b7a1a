"""English translations that the table already holds."""

from collections.abc import Iterable, Sequence

from babelens.curation.pool import is_english
from babelens.curation.translators.translating import SourceText
from babelens.errors import BadInput
from babelens.text.cells import fold_name


class Column:
    key = None

    def __init__(self, column: str) -> None:
        self.name, self._column = f"The column {column!r}", column

    def require(self, columns: Iterable[str]) -> None:
        columns = list(columns)
        if self._among(columns) is None:
            raise BadInput(f"No row has a value in a column {self._column!r}. Name one of {columns}.")

    def knows(self, source: str, target: str) -> bool:
        return is_english(target)

    def translate(self, captions: Sequence[SourceText], target: str, variants: int) -> list[list[str]]:
        answers = []
        for caption in captions:
            name = self._among(caption.cells)
            answers.append([caption.cells[name]] if name else [])
        return answers

    def _among(self, names: Iterable[str]) -> str | None:
        return next((name for name in names if fold_name(name) == fold_name(self._column)), None)
