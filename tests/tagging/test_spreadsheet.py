import csv
from pathlib import Path

import pytest

from babelens.errors import BadInput
from babelens.tagging.spreadsheet import COLUMNS, write_csv
from babelens.tagging.tags import Tag, Tagged


def photo(names, *tags):
    return Tagged("one", tuple(map(Path, names)), {}, None, False, list(tags))


def rows(file):
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream))


def test_a_row_for_each_file_and_tag(tmp_path):
    file, tags = (
        tmp_path / "tags.csv",
        [Tag("犬", 0.9, ("動物",), "dog"), Tag('a,"b"', 0.5, untranslated=True)],
    )
    assert write_csv(iter([photo(["a.jpg", "caf\udce9.nef"], *tags)]), file) == 4
    assert file.read_bytes().startswith(b"\xef\xbb\xbf")
    assert rows(file)[:2] == [list(COLUMNS), ["a.jpg", "one", "犬", "0.900", "dog", "動物 > 犬", "false"]]
    assert rows(file)[4] == ["caf\\xe9.nef", "one", 'a,"b"', "0.500", "", 'a,"b"', "true"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@a", " =1", "\tx", "＝1"])
def test_cells_stay_text(tmp_path, text):
    write_csv([photo([text], Tag(text, 1))], tmp_path / "tags.csv")
    path, _, label, _, _, hierarchy, _ = rows(tmp_path / "tags.csv")[1]
    assert path == label == hierarchy == f"'{text}"


@pytest.mark.parametrize("name", ["a.JPG", "link.csv", ".", "a.JPG/tags.csv"])
def test_images_and_folders_are_refused(tmp_path, name):
    (tmp_path / "a.JPG").write_bytes(b"photo")
    (tmp_path / "link.csv").symlink_to("a.JPG")
    with pytest.raises(BadInput):
        write_csv([], tmp_path / name)
    assert (tmp_path / "a.JPG").read_bytes() == b"photo"


def test_an_interruption_keeps_the_old_file(tmp_path):
    def photos():
        yield photo(["a.jpg"], Tag("dog", 1))
        raise KeyboardInterrupt

    (tmp_path / "tags.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_csv(photos(), tmp_path / "tags.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
