import io
import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from babelens.datasets import read_dataset
from babelens.datasets.layouts import shards
from babelens.errors import BadInput


@pytest.fixture
def folder(tmp_path):
    def write(files, images=("images/a.jpg", "images/b.jpg")):
        for name, content in (dict.fromkeys(images, "pixels") | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode())
        return tmp_path

    return write


def summary(path):
    return [(s.image.name, s.caption, s.lang, s.split) for s in read_dataset(path)]


def write_shard(path, members):
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def test_every_column_by_folder_or_table(folder):
    header = "File name,Text,Language,split,domain,label,pair,Note\n"
    root = folder({"captions.csv": header + "a.jpg,Hund,DEU,Dev,pets,dog,7,ok\n"})
    [sample] = read_dataset(root)
    assert (sample.caption, sample.lang, sample.split, sample.domain) == ("Hund", "de", "val", "pets")
    assert (sample.label, sample.pair, sample.extra) == ("dog", "7", {"Note": "ok"})
    assert (sample.file, sample.line) == (root / "captions.csv", 2)
    assert sample.image.source() == root / "images/a.jpg"
    assert set(read_dataset(root / "captions.csv")) == {sample}


def test_every_row_is_accounted_for_on_every_pass(folder):
    rows = "image,caption,lang\na.jpg,x,\ngone.jpg,x,en\nb.jpg,,en\nb.jpg,x,gibberish\n,x,en\nb.jpg,x,und\n"
    dataset = read_dataset(folder({"captions.csv": rows}))
    for _ in range(2):
        assert [sample.line for sample in dataset] == [2, 7]
        assert ([skip.line for skip in dataset.skipped], dataset.found) == ([3, 4, 5, 6], 6)
    assert "captions.csv, line 3: no image 'gone.jpg'" in str(dataset.skipped[0])


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("CAFE\u0301.JPG", "café.jpg"),
        ("café", "café.jpg"),
        ("images/café.jpg", "café.jpg"),
        ("C:\\Photos\\café.jpg", "café.jpg"),
        (".\\val\\1.jpg", "val/1.jpg"),
        ("val/1", "val/1.jpg"),
        ("2.jpg", "val/2.jpg"),
        ("9", "0009.jpg"),
        ("v1.2", "v1.2.jpg"),
        ("twin.png", "twin.png"),
        ("twin", None),
        ("1.jpg", None),
        ("train/2.jpg", None),
        ("café.png", None),
        ("shoes/café.jpg", None),
        ("data/val/1.jpg", "val/1.jpg"),
        ("https://cdn.example/files/caf%C3%A9.jpg?v=1", "café.jpg"),
        ("https://cdn.example/files/2.jpg", "val/2.jpg"),
        ("https://cdn.example/files/1.jpg", None),
    ],
)
def test_names_match_only_where_unambiguous(folder, written, name):
    images = [
        "café.jpg",
        "train/1.jpg",
        "val/1.jpg",
        "val/2.jpg",
        "0009.jpg",
        "v1.2.jpg",
        "twin.jpg",
        "twin.png",
    ]
    root = folder(
        {"captions.tsv": f"image\tcaption\n{written}\tx\n"}, [f"images/{image}" for image in images]
    )
    assert [sample.image.name for sample in read_dataset(root)] == ([name] if name else [])


def test_a_table_may_point_at_images_elsewhere(folder, tmp_path):
    image = tmp_path / "images/a.jpg"
    folder({"kept/captions.tsv": f"image\tcaption\n../images/a.jpg\tx\n{image}\ty\n"})
    assert [sample.image.source() for sample in read_dataset(tmp_path / "kept")] == [image, image]


def test_a_labelled_set(folder):
    dataset = read_dataset(folder({"labels.tsv": "image\tlabel\na.jpg\tdog\n", "classes.txt": "cat\ndog\n"}))
    assert (dataset.labelled, dataset.classes) == (True, ["cat", "dog"])
    assert [(sample.label, sample.caption) for sample in dataset] == [("dog", "")]


def test_a_list_of_labels_beside_a_caption_costs_no_row(folder):
    row = {"file_name": "a.jpg", "text": "A dog on a sofa", "labels": ["dog", "sofa"]}
    (sample,) = read_dataset(folder({"metadata.jsonl": json.dumps(row)}))
    assert (sample.caption, sample.label) == ("A dog on a sofa", None)
    assert sample.extra == {"labels": ["dog", "sofa"]}


def test_coco(folder):
    document = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "annotations": [{"image_id": 1, "caption": "A dog\n"}, {"image_id": 2, "caption": "lost"}],
    }
    root = folder({"annotations/captions_val2017.json": json.dumps(document)}, ["val2017/a.jpg", "2.jpg"])
    for path in root, root / "annotations/captions_val2017.json":
        assert summary(path) == [("val2017/a.jpg", "A dog", None, "val")]


def test_split_files(folder):
    root = folder(
        {"captions/train_pt_BR.txt": 'a\t"Oi" cão\nno tab\n', "captions/val_ja.txt": "b.jpg#0\t犬\n"}
    )
    assert summary(root) == [("a.jpg", '"Oi" cão', "pt-BR", "train"), ("b.jpg", "犬", "ja", "val")]


def test_crossmodal_3600(folder):
    row = {
        "image/key": "a",
        "image/locale": "th",
        "de": {"caption": ["Hund", "Tier"], "caption/tokenized": ["Hund", "Tier"]},
        "id": {"caption": ["anjing"]},
    }
    assert [
        (sample.image.name, sample.caption, sample.lang, sample.domain)
        for sample in read_dataset(folder({"captions.jsonl": json.dumps(row)}))
    ] == [("a.jpg", "Hund", "de", "th"), ("a.jpg", "Tier", "de", "th"), ("a.jpg", "anjing", "id", "th")]


def test_xtd10(folder):
    root = folder(
        {
            "XTD10/test_image_names.txt": "a.jpg\nb.jpg",
            "XTD10/test_1kcaptions_en.txt": "dog\ncat\n",
            "MIC/test_1kcaptions_en.txt": "dog\ncat\n",
            "STAIR/test_1kcaptions_jp.txt": "\n猫\n",
        }
    )
    assert summary(root) == [
        ("a.jpg", "dog", "en", "test"),
        ("b.jpg", "cat", "en", "test"),
        ("b.jpg", "猫", "ja", "test"),
    ]
    folder({"MIC/test_1kcaptions_de.txt": "Katze\n"})
    with pytest.raises(BadInput, match="cannot be matched"):
        summary(root)


@pytest.mark.parametrize("name", ["0.tar", "0.tar.gz"])
def test_webdataset(tmp_path, name):
    members = {"1.json": b'{"language": "de", "url": "u"}', "._1.jpg": b"", "1.jpg": b"one", "1.txt": b"Hund"}
    members |= {"2.txt": b"no image", "3.jpg": b"three", "3.json": b"{", "4.png": b"four", "4.txt": b"cat"}
    write_shard(tmp_path / name, members)
    dataset = read_dataset(tmp_path)
    assert [(s.image.source(), s.caption, s.lang, s.extra) for s in list(dataset)] == [
        (b"one", "Hund", "de", {"url": "u"}),
        (b"four", "cat", None, {}),
    ]
    assert [skip.line for skip in dataset.skipped] == [2, 3]


@pytest.mark.parametrize("size", [1024 + 512 + 100, 1024 + 100, 1024])
def test_a_truncated_shard(tmp_path, size):
    shard = tmp_path / "0.tar"
    write_shard(shard, {"1.txt": b"dog", "1.jpg": b"x" * 5000})
    shard.write_bytes(shard.read_bytes()[:size])
    with pytest.raises(BadInput, match="not a whole tar"):
        summary(shard)


def test_img2datasets_folders(folder):
    about = json.dumps({"caption": "old", "url": "u", "key": "000010000", "status": "success"})
    files = {"00000/000000000.txt": "A dog", "00001/000010000.txt": "猫", "00001/000010000.json": about}
    files |= {"00000.parquet": "PAR1", "00000_stats.json": "{}"}
    root = folder(files, ["00000/000000000.jpg", "00001/000010000.webp"])
    assert [(s.image.name, s.caption, s.extra.get("url")) for s in read_dataset(root)] == [
        ("00000/000000000.jpg", "A dog", None),
        ("00001/000010000.webp", "猫", "u"),
    ]


def test_img2datasets_parquet(tmp_path):
    columns = {"caption": ["dog", "cat"], "status": ["success", "failed_to_download"], "jpg": [b"one", None]}
    pq.write_table(pa.table(columns), tmp_path / "00000.parquet")
    dataset = read_dataset(tmp_path)
    assert [(sample.image.source(), sample.caption) for sample in dataset] == [(b"one", "dog")]
    assert [skip.reason for skip in dataset.skipped] == ["failed to download"]


def test_open_clips_table(folder, tmp_path):
    root = folder({"train.csv": f"filepath\ttitle\n{tmp_path}/images/a.jpg\tA dog, asleep\n"})
    assert summary(root / "train.csv") == [("a.jpg", "A dog, asleep", None, None)]


def test_images_inside_parquet(tmp_path):
    image = {"bytes": b"pixels", "path": None}
    pq.write_table(pa.table({"image": [image, image], "text": ["dog", "Hund"]}), tmp_path / "train-0.parquet")
    [image] = {sample.image for sample in read_dataset(tmp_path)}
    assert image.source() == b"pixels"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no data set"),
        ({"captions.tsv": "", "captions.csv": ""}, "path of one"),
        ({"captions.csv": "image,caption\n"}, "no rows"),
        ({"captions.csv": "image,colour\na.jpg,x\n"}, "no `caption` or `label`"),
        ({"captions.json": '{"images": []}'}, "not COCO"),
        ({"captions.json": "{"}, "not valid JSON"),
    ],
)
def test_what_is_not_a_data_set(folder, files, message):
    with pytest.raises(BadInput, match=message):
        read_dataset(folder(files))


def test_a_shards_outsize_members_are_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "MAX_IMAGE", 10)
    members = {"0.jpg": "x", "0.txt": "a dog", "1.jpg": "x" * 11, "1.txt": "a cat", "2.json": "[" * 10**5}
    write_shard(tmp_path / "0.tar.gz", {name: text.encode() for name, text in members.items()})
    dataset = read_dataset(tmp_path)
    assert [sample.caption for sample in dataset] == ["a dog"]
    assert [skip.reason[:14] for skip in dataset.skipped] == ["1.jpg has over", "unreadable tex"]
