import pytest

from babelens.datasets.labels import read_labels
from babelens.errors import BadInput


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
