import pytest

from babelens.datasets.labels import read_labels
from babelens.errors import BadInput, TooLarge


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    return [" / ".join(lineage) for lineage in read_labels(tmp_path / name)]


@pytest.mark.parametrize(
    ("name", "content", "labels"),
    [
        ("l.txt", "\ufeffHund\r\n\r\n 猫 \r\nHund\r\n", ["Hund", "猫"]),
        ("l.txt", "salt, coarse\nlabel\ntea, green\n", ["salt, coarse", "label", "tea, green"]),
        ("l.csv", 'dog,,\n"tea, green",,\n', ["dog", "tea, green"]),
        ("l.csv", "Label\ndog\n", ["dog"]),
        ("l.csv", "My tags\n\nLabel\ndog\n", ["dog"]),
        ("l.txt", "Animals > Dog\nAnimals>Cat\n>5 kg\n", ["Animals / Dog", "Animals / Cat", ">5 kg"]),
        ("l.csv", "label;parent\nPug;dog\nDog;Pets\n", ["Pets / Dog / Pug", "Pets / Dog"]),
        ("l.csv", "label,parent\nBat,Animals\nBat,Sport > Kit\n", ["Animals / Bat", "Sport / Kit / Bat"]),
        ("l.csv", "label,parent\nShoes,\nShoes,Shoes\n", ["Shoes", "Shoes / Shoes"]),
        ("l.jsonl", '{"label": "Dog", "parent": "Pets"}\n{"label": 7}\n', ["Pets / Dog", "7"]),
    ],
)
def test_lists_paths_and_tables(tmp_path, name, content, labels):
    assert read(tmp_path, name, content) == labels


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "no labels"),
        ("name,group\ndog,pets\n", "no `label` column"),
        ("label,parent\na,b\nb,a\n", "its own ancestor"),
        ("label,parent\nBat,Animals\nBat,Sport\nWing,Bat\n", "line 4.*lines 2 and 3"),
    ],
)
def test_unusable_taxonomies(tmp_path, content, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, "labels.csv", content)


def test_a_chain_of_parents_has_a_limit(tmp_path):
    def chain(levels):
        return "label,parent\n" + "".join(f"w{n},w{n + 1}\n" for n in range(levels - 1))

    assert read(tmp_path, "l.csv", chain(32))[0].count("/") == 31
    with pytest.raises(TooLarge, match=r"line 2: .* 32 levels"):
        read(tmp_path, "l.csv", chain(33))


def test_a_parent_may_be_listed_many_times(tmp_path):
    content = "label,parent\n" + "Dog,Pets\n" * 4 + "Pug,Dog\n"
    assert read(tmp_path, "l.csv", content) == ["Pets / Dog", "Pets / Dog / Pug"]
    with pytest.raises(BadInput, match="Say which"):
        read(tmp_path, "l.csv", content + "Dog,Food\n")
