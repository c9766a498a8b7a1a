"""What HTML reports are made of. Each is one file, with no scripts and nothing to fetch."""

from base64 import b64encode
from importlib.resources import files
from io import BytesIO

from PIL import ImageOps

from babelens.datasets import ImageRef
from babelens.evaluation.markup import Markup, tag
from babelens.evaluation.tables import Table
from babelens.images.decoding import decode

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def document(title: str, *body: Markup, style: str = "") -> str:
    """`style` is CSS of the product's own, added to what all reports share."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", title),
        tag("style", Markup(files(__package__).joinpath("page.css").read_text("utf-8") + style)),
    )
    return "<!doctype html>" + tag("html", head, tag("body", *body), lang="en")


def section(title: str, note: str, content: Markup) -> Markup:
    return tag("section", tag("h2", title), tag("p", note), content)


def grid(table: Table) -> Markup:
    def cell(place: int, text: str) -> Markup:
        if place < table.keys:
            return tag("th", tag("bdi", text), scope="row")
        value, sign, reach = text.partition(" ±")
        return tag("td", value, tag("small", sign + reach))

    headings = (
        tag("th", text, class_="name" if place < table.keys else "figure")
        for place, text in enumerate(table.header)
    )
    rows = (
        tag("tr", *(cell(*entry) for entry in enumerate(row)), class_="total" * (row[0] in ("mean", "all")))
        for row in table.rows
    )
    return tag("div", tag("table", tag("thead", tag("tr", *headings)), tag("tbody", *rows)), class_="scroll")


def thumbnail(image: ImageRef, side: int, crop: bool = False) -> str:
    file, pixels = BytesIO(), decode(image.source(), side).pixels
    small = (
        ImageOps.fit(pixels, (side, side)) if crop else ImageOps.pad(pixels, (side, side), color="#e3e6ec")
    )
    small.info.clear()  # A report is made to be passed on, and a comment or a location is not.
    small.save(file, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{b64encode(file.getvalue()).decode()}"
