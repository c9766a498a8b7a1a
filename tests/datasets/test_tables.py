import csv
import io
import zipfile
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from babelens.datasets.tables import delimited, read_table
from babelens.datasets.tables.delimited import MAX_CELL
from babelens.errors import BadInput, TooLarge

REQUIRED = ["image", "caption"]
ROWS = [{"image": "a.jpg", "caption": "chó, mèo"}, {"image": "b.jpg", "caption": "犬"}]


@pytest.fixture
def table(tmp_path):
    def write(content, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode(encoding))
        return path

    return write


def cells(path, required=REQUIRED, aliases={}):  # noqa: B006
    return [row.cells for row in read_table(path, required, aliases)]


@pytest.mark.parametrize("required", [REQUIRED, []])
@pytest.mark.parametrize(
    "content",
    [
        "image\tcaption\na.jpg\tchó, mèo\nb.jpg\t犬",
        '\ufeffimage,caption\r\na.jpg,"chó, mèo"\r\nb.jpg,犬\r\n',
        "image;caption\ra.jpg;chó, mèo\rb.jpg;犬\r",
        "image | caption\na.jpg | chó, mèo\nb.jpg | 犬\n",
        'image, caption\na.jpg, "chó, mèo"\nb.jpg, 犬\n',
        "sep=;\nimage;caption\na.jpg;chó, mèo\nb.jpg;犬\n",
        "My photos;;;\n;;;\nimage;caption;;\na.jpg;chó, mèo;;\n;;;\n\nb.jpg;犬\n",
        'Photos, March\n\nimage,caption\na.jpg,"chó, mèo"\nb.jpg,犬\n',
        ',image,caption\n0,a.jpg,"chó, mèo"\n1,b.jpg,犬\n',
        "image\tcaption\na.jpg\tchó, mèo\n\ufeffimage\tcaption\nb.jpg\t犬\n",
        '[\n{"image": "a.jpg", "caption": "chó, mèo"},\n{"caption": "犬", "image": "b.jpg"}\n]',
        '{"image": "a.jpg", "caption": "chó, mèo"}\n\n{"caption": "犬", "image": "b.jpg"}\n',
    ],
)
def test_ways_of_saving_read_alike(table, content, required):
    assert cells(table(content), required) == ROWS


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_excels_unicode_text(table, encoding):
    assert cells(table('\ufeffimage\tcaption\r\na.jpg\t"chó, mèo"\r\nb.jpg\t犬\r\n', encoding)) == ROWS


def test_known_columns_are_renamed_and_others_kept(table):
    path = table("File Name, CAPTION ,Text,Base Colour\na,b,c,d\n")
    assert cells(path, aliases={"image": ["file_name"], "caption": ["text"]}) == [
        {"image": "a", "caption": "b", "Text": "c", "Base Colour": "d"}
    ]


def test_a_row_knows_the_line_it_starts_on(table):
    rows = list(read_table(table('Title\nimage\tcaption\na\t"one\ntwo"\n\nb\tc\n'), REQUIRED))
    assert [(row.line, row.cells["caption"]) for row in rows] == [(3, "one\ntwo"), (6, "c")]


@pytest.mark.parametrize("required", [["label"], []])
def test_a_single_column_keeps_its_commas(table, required):
    path = table('label\nsalt, coarse\n"tea, green"\noil, olive\n')
    assert [row["label"] for row in cells(path, required)] == ["salt, coarse", "tea, green", "oil, olive"]


@pytest.mark.parametrize(
    "captions",
    [
        ['"Stop" sign', "a cat"],
        ['"never closed', "a cat", "a dog"],
        ['"opened here', "a cat", 'a nail of 5"'],
        ['"one', '"two', '"three'],
    ],
)
def test_stray_quotes_in_a_raw_tsv_are_text(table, captions):
    path = table("image\tcaption\n" + "".join(f"a.jpg\t{caption}\n" for caption in captions))
    assert [(row.line, row.cells["caption"]) for row in read_table(path)] == list(enumerate(captions, 2))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("image,text\na,b\n", "line 1: no `caption` column"),
        ("a.jpg\ta dog\n", "no `image` column"),
        ("image,caption,Caption\n", "line 1: 2 columns are named 'caption'"),
        ("image,caption\na,b\nc,d,e\n", "line 3: 3 cells"),
        ("image\tcaption\na\n", "line 2: 1 cells"),
        ("image,,caption\na,b,c\n", "line 2: column 2 has a value but no name"),
        ('image,caption\na,"b\nc,d\n', "line 2: a quote"),
        ('image,caption\na.jpg,"b\nc.jpg,d\ne.jpg,5"\n', "line 2: a quote"),
        ('{"image": "a", "caption": "b"}\n{"image":\n', "line 2: not a JSON object"),
        ('{"image": "a"}\n', "line 1: no `caption` column"),
        ("PAR1 and then nothing", "whole Parquet"),
    ],
)
def test_errors_name_the_file_and_line(table, content, message):
    with pytest.raises(BadInput, match=f"table.csv.*{message}"):
        cells(table(content))


def test_other_encodings_are_never_guessed(table):
    with pytest.raises(BadInput, match=r"line 3.*CSV UTF-8"):
        cells(table("image,caption\na,b\nc,café\n", "cp1252"))


def test_a_workbook_is_read_from_the_sheet_that_has_the_table(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.csv") as book:
        book.add_worksheet("About").write("A1", "Exported in May")
        sheet = book.add_worksheet("Photos")
        sheet.write("B2", "My photos")
        sheet.write_row("B4", ["Image", "Caption", "price", "added", "new", "ean"])
        sheet.write_row("B6", [1163, " 犬\n猫 ", 1.299, None, True, 4006381333931])
        sheet.write_datetime("E6", date(2024, 5, 17), book.add_format({"num_format": "m/d/yy"}))
        sheet.write_row("B7", ["007", "", None, None, None, 12345678901234567890])
        sheet.write_formula("D7", "=1/0", None, "#DIV/0!")
        hidden = book.add_worksheet("Old")
        hidden.write_row("A1", REQUIRED)
        hidden.hide()
    assert [(row.line, *row.cells.values()) for row in read_table(path, REQUIRED)] == [
        (6, 1163, "犬\n猫", 1.299, "2024-05-17", True, 4006381333931),
        (7, "007", "", "#DIV/0!", "", "", "1.23457E+19"),
    ]


def test_a_workbook_with_two_tables_is_ambiguous(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        for name in ("May", "June"):
            book.add_worksheet(name).write_row("A1", REQUIRED)
    with pytest.raises(BadInput, match="sheets 'May' and 'June'"):
        cells(path)


def test_a_damaged_workbook_and_a_missing_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w") as book:
        book.writestr("xl/workbook.xml", "")
    with pytest.raises(BadInput, match=r"workbook.*CSV UTF-8"):
        cells(tmp_path / "book.xlsx")
    with pytest.raises(BadInput, match="Cannot read"):
        cells(tmp_path / "absent.tsv")


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("size", [MAX_CELL + 1, 2 * MAX_CELL])
def test_the_cell_limit(table, delimiter, size):
    with pytest.raises(TooLarge, match="line 2"):
        cells(table(f"image{delimiter}caption\na{delimiter}{'x' * size}\n"))


def test_parquet_keeps_native_values(tmp_path):
    pq.write_table(pa.table({"Image": ["a", "b"], "Price": [1.5, None]}), tmp_path / "t.parquet")
    assert cells(tmp_path / "t.parquet", ["image"]) == [
        {"image": "a", "Price": 1.5},
        {"image": "b", "Price": None},
    ]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text('a犬 ",;|\t\n', max_size=9), min_size=1, max_size=4), st.sampled_from("\t,;|"))
@example(["red,blue\ngreen,black\nS,M"], ",")
def test_what_a_csv_writer_wrote_comes_back(tmp_path_factory, captions, delimiter):
    assume(delimiter != "\t" or not any("\t" in text and "\n" in text for text in captions))
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([REQUIRED, *(["a.jpg", caption] for caption in captions)])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    assert [row["caption"] for row in cells(path)] == [caption.strip() for caption in captions]


def test_a_stray_quote_on_every_row_is_not_read_to_the_end_each_time(table, monkeypatch):
    seen, plain = [], delimited._is_whole_row
    monkeypatch.setattr(delimited, "_is_whole_row", lambda *args: seen.append(args) or plain(*args))
    rows = cells(table("image\tcaption\n" + '5"\t"nail\n' * 300))
    assert rows == [{"image": '5"', "caption": '"nail'}] * 300
    assert len(seen) <= 600


def test_too_many_columns_are_refused(table):
    with pytest.raises(TooLarge, match="16,384 columns"):
        cells(table(",".join([*REQUIRED, *map(str, range(16_383))])))


def test_nan_is_an_empty_cell(table, tmp_path):
    pq.write_table(pa.table({"price": [float("nan")]}), parquet := tmp_path / "table.parquet")
    assert cells(parquet, []) == [{"price": None}]
    for content in ('{"price": NaN}', '[{"price": NaN}]'):
        assert cells(table(content), []) == [{"price": None}]
