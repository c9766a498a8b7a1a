import pytest

from babelens.text.vietnamese import Diacritics, bare, may_be_bare, segment

EXAMPLES = Diacritics(["con chó đen", "con chó", "đi chợ", "đi chợ", "đi chợ", "cái đèn"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("con cho den", True),
        ("xe may honda", True),
        ("con chó", False),
        ("black dog", False),
        ("2024", False),
    ],
)
def test_what_may_be_bare(text, expected):
    assert may_be_bare(text) == expected


@pytest.mark.parametrize("text", ["con chó đen", "đi chợ", "cái đèn", "2 con chó, iphone_x!", "?"])
def test_neighbours_choose_the_spelling_and_the_rest_stays(text):
    assert EXAMPLES.restore(bare(text))[0] == text


def test_unseen_neighbours_are_not_attested():
    assert [EXAMPLES.restore(text)[1] for text in ("con cho den", "con cho bay", "den con")] == [1, 0.5, 0]


def test_syllables_are_joined_into_the_fewest_words():
    compounds = {"xe_đạp", "xe_đạp_điện", "điện_thoại"}
    assert segment("xe đạp điện, xe, đạp", compounds) == "xe_đạp_điện , xe , đạp"
    assert segment("xe đạp điện thoại", compounds) == "xe_đạp điện_thoại"
