"""What a run says of itself: its outcome, a model card, and a page with its curves."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Self

import numpy as np

from babelens.evaluation.markup import Markup, tag
from babelens.training.gradient.corpus import Corpus
from babelens.training.gradient.loop import History
from babelens.training.gradient.validation import Figures
from babelens.training.recipes import as_toml
from babelens.training.recipes.schema import Schedule

_HEADER = ["Language", "Texts", "Mean recall before", "After", "Text to image R@1", "Image to text R@1"]
_WIDTH, _HEIGHT, _LEFT, _EDGE = 1040, 240, 56, 24
_POINTS = 400
_SKIPS = 200

_Curve = list[tuple[float, float]]


@dataclass(frozen=True)
class Outcome:
    model: str
    seed: int
    steps: int
    best_step: int
    """The checkpoint that was kept."""
    images: int
    held_out: int
    captions: dict[str, int]
    """Trained on, by language."""
    before: dict[str, Figures]
    after: dict[str, Figures]
    skipped: list[str]
    notes: list[str]

    @classmethod
    def of(cls, out: Path, schedule: Schedule, corpus: Corpus, history: History, notes: list[str]) -> Self:
        return cls(
            model=str(out),
            seed=schedule.seed,
            steps=len(history.steps),
            best_step=history.best["step"],
            images=len(corpus.training),
            held_out=len(corpus.held_out),
            captions=corpus.languages,
            before=history.validations[0]["languages"],
            after=history.best["languages"],
            skipped=[f"{skip.file.name}, line {skip.line}: {skip.reason}" for skip in corpus.skipped],
            notes=notes,
        )

    def summary(self) -> str:
        return (
            f"Trained for {self.steps:,} steps with the seed {self.seed} on {self.images:,} images and "
            f"{sum(self.captions.values()):,} captions; {len(self.skipped):,} rows were skipped. "
            f"Step {self.best_step:,} did best on the {self.held_out:,} held-out images, and was kept."
        )

    def rows(self) -> Iterator[list[str]]:
        for lang, after in self.after.items():
            recalls = (after[name] for name in ("mean_recall", "text_to_image_r1", "image_to_text_r1"))
            shares = [f"{100 * share:.1f}" for share in (self.before[lang]["mean_recall"], *recalls)]
            yield [lang, str(after["texts"]), *shares]


def write_reports(
    folder: Path, outcome: Outcome, schedule: Schedule, sources: Sequence[str], history: History
) -> None:
    (folder / "README.md").write_text(_card(outcome, schedule, sources), "utf-8", "backslashreplace")
    (folder / "report.html").write_text(_page(outcome, schedule, history), "utf-8", "backslashreplace")
    (folder / "history.json").write_text(json.dumps(vars(history)), "utf-8")


def _card(outcome: Outcome, schedule: Schedule, sources: Sequence[str]) -> str:
    table = (f"| {' | '.join(row)} |" for row in (_HEADER, ["---"] * len(_HEADER), *outcome.rows()))
    parts = [
        f"---\nlibrary_name: babelens\nlanguage: {json.dumps(list(outcome.captions))}\n---",
        f"# {Path(outcome.model).name}",
        schedule.description,
        "```sh\nbabelens index PHOTOS --model THIS_FOLDER\nbabelens search QUERY\n```",
        "## Training",
        f"{outcome.summary()} `recipe.toml` repeats the run, with Babelens {version('babelens')}.",
        "It derives from these models, whose licences apply, as do the training data's terms:",
        "\n".join(f"- `{source}`" for source in sources),
        *outcome.notes,
        "## Held-out images",
        "\n".join(table),
        "Percent, for the towers alone. The checkpoint was chosen on these images, so they flatter it, "
        "and say nothing of other subjects or languages. Measure those with `babelens eval`.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _page(outcome: Outcome, schedule: Schedule, history: History) -> str:
    losses: dict[str, _Curve] = defaultdict(list)
    recalls: dict[str, _Curve] = defaultdict(list)
    for step in history.steps:
        for name, value in step["losses"].items():
            losses[name].append((step["step"], value))
    for record in history.validations:
        for lang, figures in record["languages"].items():
            recalls[lang].append((record["step"], 100 * figures["mean_recall"]))
    rows = (tag("tr", tag("th", row[0]), *(tag("td", cell) for cell in row[1:])) for row in outcome.rows())
    headings = tag("tr", tag("th", _HEADER[0]), *(tag("th", name, class_="figure") for name in _HEADER[1:]))
    sections = {
        "Held-out images": tag("table", tag("thead", headings), tag("tbody", *rows)),
        "Held-out mean recall, by step": _chart(recalls, outcome.steps),
        **{f"Loss: {name}": _chart({name: curve}, outcome.steps) for name, curve in losses.items()},
        "Notes": tag(
            "ul", *(tag("li", line) for line in outcome.notes + outcome.skipped[:_SKIPS] or ["None."])
        ),
        "Recipe": tag("pre", as_toml(schedule)),
    }
    name = Path(outcome.model).name
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"Babelens training: {name}"),
        tag("style", Markup(files("babelens.evaluation").joinpath("page.css").read_text("utf-8"))),
    )
    header = tag("header", tag("p", "Babelens training"), tag("h1", name), tag("p", outcome.summary()))
    body = (tag("section", tag("h2", title), content) for title, content in sections.items())
    return "<!doctype html>" + tag("html", head, tag("body", header, *body), lang="en")


def _chart(curves: Mapping[str, _Curve], steps: int) -> Markup:
    # A long curve is drawn as the means of its stretches.
    drawn = [
        np.array([part.mean(0) for part in np.array_split(np.array(curve), min(len(curve), _POINTS))])
        for curve in curves.values()
    ]
    top = max(points[:, 1].max() for points in drawn) or 1.0
    origin, reach = (
        np.array([_LEFT, _HEIGHT - _EDGE]),
        np.array([_WIDTH - _LEFT - _EDGE, 2 * _EDGE - _HEIGHT]),
    )
    marks = []
    for share in (0, 0.5, 1):
        x, y = origin + share * reach
        label = {"fill": "var(--soft)", "font_size": 13}
        marks += [
            tag("line", x1=_LEFT, x2=_WIDTH - _EDGE, y1=y, y2=y, stroke="var(--line)"),
            tag("text", f"{share * top:.3g}", x=_LEFT - 8, y=y + 4, text_anchor="end", **label),
            tag("text", f"{share * steps:g}", x=x, y=_HEIGHT - 4, text_anchor="middle", **label),
        ]
    for number, points in enumerate(drawn):
        places = " ".join(f"{x:.1f},{y:.1f}" for x, y in origin + points / (steps, top) * reach)
        line = {"fill": "none", "stroke": "var(--c)", "stroke_width": 2}
        marks.append(tag("polyline", points=places, class_=f"c{number % 12}", **line))
    keys = (tag("li", name, class_=f"c{number % 12}") for number, name in enumerate(curves))
    legend = [tag("header", tag("ul", *keys, class_="legend"))] * (len(curves) > 1)
    return tag("div", *legend, tag("svg", *marks, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img"))
