"""Vocabulary coverage: whether different words for one thing find the same images."""

import random
from collections import defaultdict
from pathlib import Path

import numpy as np

from babelens.concepts import vocabulary
from babelens.datasets.tables import read_table
from babelens.errors import BadInput, TooLarge
from babelens.evaluation.metrics import overlap
from babelens.evaluation.retrieval import search_scores
from babelens.evaluation.task import Task
from babelens.models.model import Model, clean
from babelens.search.hits import RELEVANT
from babelens.text.languages import UNKNOWN, closest, language_tag
from babelens.vectors import best, sigmoid

Group = tuple[str, ...]

MAX_GROUP = 100
"""Words. All of a group are scored against every image at once."""

_TRIED = 120
_KEPT = 40
_DEPTH = 10
_TEXTS_SKIMMED = 5000


class Synonyms:
    """Chooses each language's groups once, so that models side by side are asked the same words."""

    def __init__(self, table: Path | None) -> None:
        self._table = None if table is None else read_synonyms(table)
        self._chosen: dict[str, list[Group]] = {}

    def coverage(self, task: Task, model: Model) -> tuple[float | None, int]:
        """The mean overlap, and the number of groups that it is over."""
        if task.lang not in self._chosen:
            self._chosen[task.lang] = _choose(self._groups(task.lang), task, model)
        # In a small set, the first ten for any two words would overlap by chance.
        depth = min(_DEPTH, max(1, len(task.gallery.images) // 10))
        overlaps = [
            overlap(best(search_scores(model.text_terms(group, task.hint), task.gallery)[1], depth))
            for group in self._chosen[task.lang]
        ]
        return float(np.mean(overlaps)) if overlaps else None, len(overlaps)

    def _groups(self, lang: str) -> list[Group]:
        if self._table is None:
            return [] if lang == UNKNOWN else list(vocabulary.synonyms(lang))
        named = None if lang == UNKNOWN else closest(lang, self._table.keys() - {UNKNOWN})
        return self._table.get(UNKNOWN, []) + (self._table[named] if named else [])


def read_synonyms(path: Path) -> dict[str, list[Group]]:
    """Groups by language, from a table with `group`, `word` and optionally `lang`."""
    words: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for row in read_table(path, ["group", "word"], {"lang": ["language"]}):
        lang, word = row.text("lang") or UNKNOWN, row.text("word")
        try:
            tag = lang if lang == UNKNOWN else language_tag(lang)
            group = words[tag, row.text("group")]
            group.setdefault(clean(word), word)
        except BadInput as error:
            raise BadInput(f"{path}, line {row.line}: {error}") from error
        if len(group) > MAX_GROUP:
            raise TooLarge(f"{path}, line {row.line}: the group has over {MAX_GROUP} words. Split it.")
    groups = defaultdict(list)
    for (lang, _), members in words.items():
        if len(members) > 1:
            groups[lang].append(tuple(members.values()))
    if not groups:
        raise BadInput(f"{path} has no group of two words. Give synonyms the same value under `group`.")
    return dict(groups)


def _choose(groups: list[Group], task: Task, model: Model) -> list[Group]:
    """Groups whose first word finds something: the results for an absent thing are noise."""
    if not groups:
        return []
    random.Random(0).shuffle(groups)
    mentioned = "\n".join(map(clean, task.texts[:_TEXTS_SKIMMED]))
    tried = sorted(groups, key=lambda group: clean(group[0]) not in mentioned)[:_TRIED]
    terms = model.text_terms([group[0] for group in tried], task.hint)
    log_odds = terms.log_odds(search_scores(terms, task.gallery)[1]).max(1)
    found = sigmoid(log_odds) >= (RELEVANT if model.calibrated else 0)
    return [tried[place] for place in best(log_odds, _KEPT) if found[place]]
