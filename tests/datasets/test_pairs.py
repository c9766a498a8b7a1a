import pytest

from babelens.datasets.pairs import Pair, read_pairs
from babelens.errors import BadInput

WORDS = {
    "dog": "pes",
    "cat": "kočka",
    "horse": "kůň",
    "tree": "strom",
    "red car": "červené auto",
    "snow": "sníh",
}
ROWS = "".join(f"{english}\t{czech}\n" for english, czech in WORDS.items())
PAIRS = [Pair(czech, (english,)) for english, czech in WORDS.items()]


@pytest.fixture
def read(tmp_path):
    def run(*texts, lang="cs"):
        files = [tmp_path / f"{number}.tsv" for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text, "utf-8")
        return read_pairs(files, lang)

    return run


@pytest.mark.parametrize("header", ["en\tcs\n", "My words\n\nEnglish\tCzech\n", "source\ttarget\n", ""])
def test_headers(read, header):
    assert read(header + ROWS).pairs == PAIRS


def test_a_row_for_the_word_english_is_no_header(read):
    found = read(f"{ROWS}English\tangličtina\nhouse\tdům\n").pairs
    assert found == [*PAIRS, Pair("angličtina", ("english",)), Pair("dům", ("house",))]


@pytest.mark.parametrize(
    ("lang", "heading"), [("brx", "Bodo"), ("id", "id"), ("toi", "Tonga"), ("to", "Tongan")]
)
def test_the_column_is_found_among_others(read, lang, heading):
    assert read(f"en\tremarks\t{heading}\ndog\tnone\tx\n", lang=lang).pairs == [Pair("x", ("dog",))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("English\tGerman\n" + ROWS, "right language"),
        ("Hund\tpes\nKatze\tkočka\n" * 5, "no header"),
        ("en\tcs\n", "no rows"),
        ("My words\nen\tcs\ndog\tpes\textra\n" + ROWS, "line 3"),
        ("en\tcs\n" + ROWS + "lonely\n", "line 8"),
        ('{"en": "dog", "cs": ["pes"]}\n', "line 1"),
    ],
)
def test_what_is_unclear_is_reported(read, text, message):
    with pytest.raises(BadInput, match=message):
        read(text)


def test_every_row_is_accounted_for(read):
    found = read(f"en\tcs\n{ROWS}dog\tpes\nbird\t\n{'long ' * 101}\tx\n")
    assert found.pairs == PAIRS and len(found.skipped) == 3 and "line 9" in found.skipped[0]


def test_captions_are_matched_across_files(read):
    header = "image\tlang\tcaption\n"
    found = read(f"{header}1\ten\tA dog\n1\ten\tA pup\n1\tde\tHund\n", f"{header}1\tcs\tPes\n2\tcs\tKůň\n")
    assert found.pairs == [Pair("pes", ("a dog", "a pup"))] and len(found.skipped) == 1


def test_the_nan_of_a_data_frame_is_no_translation(read):
    found = read('{"en": "dog", "cs": "pes"}\n{"en": "cat", "cs": NaN}\n')
    assert found.pairs == [Pair("pes", ("dog",))] and "one side is empty" in found.skipped[0]
