import base64
import json
import re
import shutil
from io import BytesIO
from pathlib import Path

import numpy as np
import pictures
import pytest
import tiny
from PIL import Image

import babelens.server
from babelens.models.regions import Box

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

FLAGS = "gpu quic background-networking component-update sync"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on PATH.")
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in FLAGS.split())]
        yield driver.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """It fails the test on a script error, or on anything that the content security policy blocks."""
    faults = []
    with browser.new_context(locale="en-US", viewport={"width": 1100, "height": 700}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        yield page
    assert not faults


def tiles(page):
    return page.locator(".tile > button")


def visit(page, server, address=""):
    page.goto(f"{server.base_url}{address}")
    expect(page.locator("#heading")).not_to_be_empty()


def test_the_grid_pages_as_it_scrolls(page, server):
    visit(page, server)
    expect(tiles(page)).to_have_count(60)
    expect(page.locator(".tile img").first).to_have_class("loaded")
    tiles(page).last.scroll_into_view_if_needed()
    expect(tiles(page)).to_have_count(70)


def test_typing_searches_and_the_address_holds_it(page, server):
    best = server.library.search("a dog", limit=1, cutoff=False)[0].path.name
    visit(page, server)
    page.keyboard.type("a dog")
    expect(page).to_have_url(re.compile(r"\?q=a\+dog$"))
    page.reload()
    expect(page.locator("#q")).to_have_value("a dog")
    expect(tiles(page).first).to_have_accessible_name(best)
    page.go_back()
    expect(page.locator("#heading")).to_have_text("Newest")


def test_composition_is_not_searched_until_it_ends(page, server):
    page.clock.install()
    visit(page, server)
    keyboard = page.context.new_cdp_session(page)
    keyboard.send("Input.imeSetComposition", {"text": "inu", "selectionStart": 3, "selectionEnd": 3})
    page.clock.run_for(1000)
    assert page.evaluate("location.search") == ""
    keyboard.send("Input.insertText", {"text": "犬"})
    expect(page).to_have_url(re.compile("q=%E7%8A%AC$"))


def test_the_keyboard_walks_the_grid_and_the_detail_view(page, server):
    names = [item.path.name for item in server.library.browse(3)]
    visit(page, server)
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#name")).to_have_text(names[1])
    page.keyboard.press("ArrowRight")
    expect(page.locator("aside .path")).to_have_text(str(server.photos / names[2]))
    page.keyboard.press("Escape")
    expect(page).to_have_url(str(server.base_url))
    expect(tiles(page).nth(2)).to_be_focused()


def test_more_and_less_like_this_become_weighted_terms(page, server):
    visit(page, server)
    for place, name in ((3, "More like this"), (0, "Less like this")):
        tiles(page).nth(place).click()
        page.locator("aside").get_by_role("button", name=name).click()
        expect(page.locator("#heading")).to_have_text("Best matches")
        expect(page.locator("#terms")).to_contain_text(name)
        if place:
            page.locator(".weight").click()
            expect(page).to_have_url(re.compile(r"like=photo.*%5E2$"))
            page.goto(f"{page.url}&q=dog")


@pytest.mark.parametrize("event", ["drop", "paste"])
def test_an_image_is_a_query(page, server, event):
    visit(page, server)
    page.evaluate(
        """([type, encoded]) => {
            const data = new DataTransfer();
            data.items.add(new File([Uint8Array.from(atob(encoded), (c) => c.charCodeAt(0))], "mine.png"));
            dispatchEvent(type === "drop"
                ? new DragEvent(type, {dataTransfer: data})
                : new ClipboardEvent(type, {clipboardData: data}));
        }""",
        [event, base64.b64encode((server.photos / "7.png").read_bytes()).decode()],
    )
    expect(tiles(page).first).to_have_accessible_name("7.png")
    page.get_by_role("button", name="Remove").click()
    expect(page.locator("#heading")).to_have_text("Newest")


def test_nothing_matches_offers_the_nearest(page, server):
    visit(page, server, "?q=dog")
    page.get_by_role("button", name="Filters").click()
    page.get_by_label("File type").select_option("raw")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#notice h2")).to_have_text("Nothing matches")
    page.get_by_role("button", name="Show the nearest anyway").click()
    expect(page).to_have_url(re.compile("type=raw&cutoff=false"))


def test_an_untranslated_tag_is_marked_and_filters(page, server):
    # Which tags the tiny model finds is chance.
    tag = {"label": "dog", "concept": None, "untranslated": True}
    page.route("**/api/tags?*", lambda route: route.fulfill(json={"tags": [tag]}))
    visit(page, server)
    tiles(page).first.click()
    page.locator("aside .untranslated", has_text="untranslated").click()
    expect(page).to_have_url(re.compile(r"\?tag=dog$"))


def test_arabic_on_a_phone(page, server):
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, server)
    page.get_by_label("Language", exact=True).select_option("ar")
    expect(page.locator("#heading")).to_have_text("الأحدث")
    assert tiles(page).first.bounding_box()["x"] > tiles(page).nth(1).bounding_box()["x"]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_token_opens_the_page_and_names_stay_text(page, serve, library, tmp_path):
    name = "<img src=x onerror=alert(1)>"
    library.catalogue.put(name, tiny.write_picture(tmp_path / "a.png", 1), {name: name})
    server = serve(BABELENS_READ_TOKEN="reading-token")
    page.goto(str(server.base_url))
    page.get_by_label("Access token").fill("reading-token")
    page.keyboard.press("Enter")
    expect(page.locator(".tile img")).to_have_class("loaded")
    tiles(page).click()
    expect(page.locator("#name, aside dt, aside dd")).to_have_text([name] * 3)

    page.context.clear_cookies()
    visit(page, server, "#token=reading-token")
    expect(page).to_have_url(str(server.base_url))


def test_the_bar_follows_indexing(page, half_indexed):
    page.goto(str(half_indexed.base_url))
    expect(page.locator("#activity")).to_contain_text("2 / 5")
    expect(page.locator("#activity progress")).to_have_js_property("value", 0.4)
    half_indexed.gate.touch()
    expect(page.locator("#activity")).to_be_hidden()
    expect(tiles(page)).to_have_count(5)


def test_near_copies_share_a_tile_with_a_badge(page, serve, library, tmp_path):
    for name in ("a.png", "a.bmp"):
        (tmp_path / "copies").mkdir(exist_ok=True)
        tiny.picture(1).save(tmp_path / "copies" / name)
    library.index(tmp_path / "copies")
    visit(page, serve(), "?q=dog")
    expect(tiles(page)).to_have_count(1)
    expect(page.locator(".tile .badge:visible")).to_have_text("2")


def test_the_precise_switch_says_that_it_looks_and_then_what_it_saw(page, looking_closer, library):
    visit(page, looking_closer, "?q=a+red+car")
    page.get_by_role("switch", name="Precise").press("Space")
    expect(page).to_have_url(re.compile("precise=true$"))
    expect(page.locator("#looking")).to_contain_text("The first look takes a while")
    looking_closer.gate.touch()
    hits = library.search("a red car", precise=True)  # This also waits while the model is compiled.
    expect(page.locator("#looking")).to_be_empty()
    expect(page.locator(".tile .region:visible")).to_have_count(sum(bool(hit.region) for hit in hits))
    page.reload()
    expect(page.get_by_role("switch")).to_be_checked()
    place = next(place for place, hit in enumerate(hits) if hit.region)
    tiles(page).nth(place).press("Enter")
    expect(page.get_by_role("row", name="Plain search")).to_contain_text(
        f"{100 * hits[place].why['plain']:.2f}"
    )
    expect(page.locator("aside")).to_contain_text("Matching region")
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile("precise=true$"))
    page.get_by_role("switch").uncheck()
    expect(page.locator(".tile .region:visible")).to_have_count(0)


def test_the_outline_lies_on_the_region_whatever_the_shape_and_direction(page, serve, library, tmp_path):
    """A picture is red only in its region, so the screen must be bright red only within the outline."""
    regions = {
        "wide.jpg": (0.38, 0, 1, 0.62),
        "tall.jpg": (0, 0.38, 0.62, 1),
        "sku": (0.14, 0.14, 0.86, 0.86),
    }
    (folder := tmp_path / "shapes").mkdir()
    for (name, region), size in zip(regions.items(), [(400, 160), (200, 300), (300, 120)], strict=True):
        upright = Image.new("RGB", size, "blue")
        upright.paste("red", tuple(np.multiply(region, size * 2).round().astype(int)))
        lying = pictures.encode(upright.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=pictures.exif(6))
        library.catalogue.put(name, lying) if name == "sku" else (folder / name).write_bytes(lying)
    library.index(folder)

    server = serve()
    reply = server.get("/api/search?q=red").json()
    for hit in reply["hits"]:  # Which regions the tiny model prefers is chance.
        hit["region"] = Box(*regions.get(hit["id"]) or regions[Path(hit["path"]).name])._asdict()

    def check(frame):
        expect(frame.locator(".region")).to_be_visible()
        shot = Image.open(BytesIO(frame.screenshot(animations="disabled"))).convert("RGB")
        red, _, blue = np.asarray(shot, int).transpose(2, 0, 1)
        rows, columns = np.nonzero(red - blue > 200)
        edges = "e => { const r = e.getBoundingClientRect(); return [r.left, r.top, r.right, r.bottom] }"
        drawn = np.subtract(frame.locator(".region rect").evaluate(edges), frame.evaluate(edges)[:2] * 2)
        assert drawn == pytest.approx([columns.min(), rows.min(), columns.max(), rows.max()], abs=7)

    page.route("**/api/search?*", lambda route: route.fulfill(json=reply))
    visit(page, server, "?q=red&lang=he")
    expect(tiles(page)).to_have_count(3)
    for tile in tiles(page).all():
        check(tile)
    tiles(page).first.press("Enter")
    check(page.locator("#detail figure"))


def test_history_is_off_until_a_profile_is_named_and_can_be_erased(page, server):
    def choices():
        return server.get("/api/history?profile=anna").json()["choices"]

    first = server.library.search("dog")[0].id
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    visit(page, server, "?q=dog")
    page.get_by_role("button", name="Less like this").first.click()
    page.go_back()
    page.get_by_role("button", name="History").press("Enter")
    assert not any("profile=" in url for url in urls)
    page.keyboard.type("anna\n")
    expect(page.get_by_role("button", name="History anna")).to_be_focused()
    expect(tiles(page).first).to_have_accessible_name(server.library.item(first).path.name)
    page.get_by_role("button", name="More like this").first.click()
    assert server.until(choices) == [{"id": first, "liked": True}]
    assert "anna" not in page.url
    visit(page, server, f"?q=dog&open={first}")
    expect(page.get_by_role("row", name="Your history")).to_be_visible()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="History anna").click()
    page.get_by_role("button", name="Erase history").click()
    expect(page.locator("output")).to_have_text("History erased")
    assert choices() == []
    page.get_by_role("button", name="Turn off").click()
    assert page.evaluate("localStorage.profile") is None


def test_every_language_has_every_string():
    folder = Path(babelens.server.__file__).with_name("page")
    keys = {file.stem: list(json.loads(file.read_bytes())) for file in folder.glob("strings/*.json")}
    assert all(found == keys["en"] for found in keys.values())
    assert f'"{" ".join(sorted(keys))}"' in (folder / "language.js").read_text("utf-8")
