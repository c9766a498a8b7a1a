import base64
import random

import pytest
from postgres import on_both

from babelens.errors import BadInput
from babelens.store.record import spaces
from babelens.store.record.queries import browsing

pytestmark = on_both


def add(library, images):
    """Each is an item, a picture's number, a day or None, and a type."""
    with library._database.writing() as db:
        spaces.add_contents(db, [spaces.Content(f"{number:03}") for number in range(40)])
        db.executemany(
            """INSERT INTO images (item, content, path, taken, type)
               SELECT ?, id, ?, ?, ? FROM contents WHERE key = ?""",
            [
                (item, b"/x", day and f"2024-05-0{day}T00:00:00", kind, f"{number:03}")
                for item, number, day, kind in images
            ],
        )


@pytest.mark.parametrize("seed", range(3))
def test_pages_by_offset_and_by_cursor_list_each_item_once_at_its_newest_image(library, seed, monkeypatch):
    monkeypatch.setattr(browsing, "_DEEP", 15)
    chance = random.Random(seed)
    images = [
        (
            chance.choice("aBé") + str(chance.randrange(15)),
            chance.randrange(12),
            chance.choice([None, 1, 2]),
            kind,
        )
        for kind in ["png", "jpeg"] * 40
    ]
    add(library, images)
    for types in (None, "png"):
        keys = [(day or 0, number, item) for item, number, day, kind in images if types in (None, kind)]
        expected = list(dict.fromkeys(item for *_, item in sorted(keys, reverse=True)))
        for size in (1, 7, len(expected)):
            page = None
            for offset in range(0, len(expected), size):
                page = library.browse(size, after=page and page.cursor, types=types)
                assert [item.id for item in page] == expected[offset : offset + size]
                assert page == library.browse(size, offset, types=types)
            assert page.cursor is None


def test_a_cursor_keeps_its_place_while_items_come_and_go(library):
    add(library, [(f"old{day}", day, day, "png") for day in range(2, 7)])
    page = library.browse(2)
    assert [item.id for item in page] == ["old6", "old5"]
    add(library, [("newest", 20, 9, "png"), ("oldest", 21, 1, "png")])
    library.catalogue.delete("old5", "old3")
    assert [item.id for item in library.browse(after=page.cursor)] == ["old4", "old2", "oldest"]


def test_what_is_no_cursor_is_refused(library):
    encoded = [
        base64.b64encode(text).decode() for text in (b"[1]", b'["", 1e3, "a"]', b'["\\u0000", 1, "a"]')
    ]
    for text in ["2", "é", *encoded]:
        with pytest.raises(BadInput, match="is no cursor"):
            library.browse(after=text)


def test_ids_take_the_orders_that_a_search_takes(library):
    add(library, [("old", 1, 1, "jpeg"), ("new", 2, 2, "jpeg")])
    assert library.ids("relevance") == library.ids("Newest") == library.ids("OLDEST")[::-1] == ["new", "old"]
