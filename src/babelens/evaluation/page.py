"""Evaluation reports as one HTML file."""

from collections.abc import Iterator, Sequence

import numpy as np

from babelens.datasets import ImageRef
from babelens.evaluation.atlas import layout
from babelens.evaluation.markup import Markup, tag
from babelens.evaluation.parts import document, grid, section, thumbnail
from babelens.evaluation.report import Failure, Report
from babelens.evaluation.tables import Table, headline, headline_name, lettered, model_name, protocol, tables

_WIDTH, _HEIGHT, _MARGIN, _TILE = 1040, 680, 28, 34
_FAILURES = 12
_SKIPS = 200


def page(reports: Sequence[Report]) -> str:
    run = reports[0].run
    models = (
        tag("li", f"{letter or 'Model'}: {model_name(report.run)}", class_=f"c{place}")
        for place, (letter, report) in enumerate(lettered(reports))
    )
    header = tag(
        "header",
        tag("p", "Babelens evaluation"),
        tag("h1", run.dataset.name, dir="auto"),
        tag("p", protocol(run)),
        tag("ul", *models, class_="legend"),
    )
    return document(f"Babelens evaluation: {run.dataset.name}", header, *_sections(reports))


def _sections(reports: Sequence[Report]) -> Iterator[Markup]:
    yield section(headline_name(reports[0].run), "Percent, with the 95% interval.", _bars(reports))
    for table in tables(reports):
        yield section(table.title, table.note, grid(table))
    for letter, report in lettered(reports):
        suffix = f" of {letter}" if letter else ""
        note = (
            "A sample of images and their texts, by t-SNE with the modality gap removed. A language that the "
            "model reads gathers round the images, and one that it cannot forms an island. "
            "Point at a dot for its text, or tick languages to pick them out."
        )
        yield section(f"Map{suffix}", note, _map(report))
        if report.failures:
            cards = (_failure(failure, report.run.calibrated) for failure in report.failures[:_FAILURES])
            note = "The most confident wrong first hits, taking the languages in turn."
            yield section(f"Worst failures{suffix}", note, tag("div", *cards, class_="cards"))
    if skipped := reports[0].skipped:
        items = (tag("li", str(skip), dir="auto") for skip in skipped[:_SKIPS])
        note = f"{min(_SKIPS, len(skipped)):,} of {len(skipped):,}."
        yield section("Skipped rows", note, tag("ul", *items))
    yield section("Record", "What it takes to repeat this.", grid(_record(reports)))


def _record(reports: Sequence[Report]) -> Table:
    records = [vars(report.run) | vars(report.run.settings) for report in reports]
    names = [name for name in records[0] if name not in ("settings", "rows")]
    rows = [[name.replace("_", " "), *(_setting(record[name]) for record in records)] for name in names]
    header = ["setting", *(letter or "value" for letter, _ in lettered(reports))]
    return Table("", "", header, rows, len(header))


def _setting(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (", ".join(value) if isinstance(value, tuple) else str(value or "")) or "–"


def _bars(reports: Sequence[Report]) -> Markup:
    rows = []
    ranked = sorted(zip(*(r.languages for r in reports), strict=True), key=lambda of: -headline(of[0]).value)
    for versions in ranked:
        bars = [
            tag(
                "div",
                tag("i", style=f"width:{value:.1%}"),
                tag("u", style=f"left:{low:.1%};width:{high - low:.1%}"),
                tag("span", f"{100 * value:.1f}", style=f"left:{high:.1%}"),
                class_=f"bar c{place}",
            )
            for place, (value, low, high) in enumerate(map(headline, versions))
        ]
        rows += [tag("b", versions[0].lang), tag("div", *bars)]
    return tag("div", *rows, class_="bars")


def _map(report: Report) -> Markup:
    points = report.points
    places = layout(np.stack([p.vector for p in points]), np.array([p.lang is not None for p in points]))
    places = (_MARGIN + places * [_WIDTH - 2 * _MARGIN, _HEIGHT - 2 * _MARGIN]).round().astype(int)
    langs = sorted({point.lang for point in points if point.lang})
    tiles, dots = [], []
    for point, (x, y) in zip(points, places.tolist(), strict=True):
        if point.lang:
            title = tag("title", f"{point.lang}: {point.text}")
            dots.append(tag("circle", title, cx=x, cy=y, r=3.5, class_=f"c{langs.index(point.lang)}"))
        else:
            box = {"x": x - _TILE // 2, "y": y - _TILE // 2, "width": _TILE, "height": _TILE}
            picture = thumbnail(point.image, 2 * _TILE, crop=True)
            tiles.append(tag("image", tag("title", point.image.name), href=picture, **box))
    legend = (
        tag("li", tag("label", tag("input", type="checkbox"), lang), class_=f"c{place}")
        for place, lang in enumerate(langs)
    )
    drawing = tag("svg", *tiles, *dots, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label="Map")
    return tag("div", tag("ul", *legend, class_="legend"), drawing, class_="map")


def _failure(failure: Failure, calibrated: bool) -> Markup:
    def figure(image: ImageRef, caption: str, kind: str) -> Markup:
        picture = tag("img", src=thumbnail(image, 200), alt=image.name, title=image.name)
        return tag("figure", picture, tag("figcaption", caption), class_=kind)

    return tag(
        "article",
        figure(failure.found, f"Found, {failure.relevance:.0%} relevant" if calibrated else "Found", "wrong"),
        figure(failure.wanted, f"Wanted, at rank {failure.rank:,}", "right"),
        tag("b", failure.lang),
        tag("p", failure.text, dir="auto", lang=failure.lang),
    )
