import errno
import os
import sys

import pytest

from babelens.images import listing
from babelens.images.exclusions import Exclusions
from babelens.images.listing import list_images


def create(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_everything_is_listed_or_counted(tmp_path):
    create(tmp_path, "a.JPG", "deep/er/b.Cr2", "folder.jpg/c.png", "clip.MOV", "notes.txt", "README")
    create(tmp_path, "._a.JPG", ".thumbs/x.jpg", ".cloud.jpg.icloud")
    create(tmp_path, "$RECYCLE.BIN/x.jpg", "deep/@eaDir/x.jpg", "Catalog Previews.lrdata/x.jpg")
    os.mkfifo(tmp_path / "pipe.jpg")
    listing = list_images(tmp_path)
    assert set(listing.files) == {b"a.JPG", b"deep/er/b.Cr2", b"folder.jpg/c.png"}
    assert listing.placeholders == {b"cloud.jpg"}
    once = dict.fromkeys(["video", ".txt", "other", "cloud placeholder", "special file"], 1)
    assert listing.left_out == once | {"hidden": 2, "system folder": 3}


@pytest.mark.parametrize("library", ["Photos Library.photoslibrary", "Old.photolibrary", "iPhoto Library"])
def test_an_apple_library_gives_each_photo_once(tmp_path, library):
    copies = [
        "Previews",
        "Thumbnails",
        "Modified",
        "Data.noindex",
        "resources/derivatives",
        "iPod Photo Cache",
    ]
    create(
        tmp_path / library, "Masters/2014/a.jpg", "originals/0/b.heic", *(f"{name}/a.jpg" for name in copies)
    )
    create(tmp_path, "Previews/mine.jpg")
    assert set(list_images(tmp_path / library).files) == {b"Masters/2014/a.jpg", b"originals/0/b.heic"}
    assert len(list_images(tmp_path).files) == 3


def test_a_refusal_by_macos_names_the_remedy(tmp_path, monkeypatch):
    def refuse(folder):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse)
        patch.setattr(sys, "platform", "darwin")
        listing = list_images(tmp_path)
    assert "Full Disk Access" in listing.unreadable[b""]


def test_links_are_followed_but_not_in_circles(tmp_path):
    create(tmp_path, "root/real/a.jpg", "outside/b.jpg", "neighbour/c.jpg")
    links = {"alias": "real", "real/back": "..", "up": "..", "out": "../outside", "self.jpg": "self.jpg"}
    for name, target in links.items():
        (tmp_path / "root" / name).symlink_to(target)
    listing = list_images(tmp_path / "root")
    assert set(listing.files) == {b"real/a.jpg", b"out/b.jpg"}
    assert set(listing.unreadable) == {b"self.jpg"}
    assert set(list_images(tmp_path / "root", "real").files) == {b"real/a.jpg"}


@pytest.mark.parametrize(
    ("pattern", "excluded", "kept"),
    [
        ("raw", "2020/RAW", "drawings"),
        ("*.gif", "a/b.GIF", "a/gif"),
        ("/raw", "raw", "2020/raw"),
        ("2020/raw/", "2020/raw", "2021/raw"),
        ("**/raw", "raw", "raws"),
        ("[old]", "[old]", "old"),
        ("caf\u00e9", "cafe\u0301", "cafe"),
    ],
)
def test_patterns(pattern, excluded, kept):
    assert excluded in Exclusions([("", pattern)])
    assert kept not in Exclusions([("", pattern)])
    assert f"mine/{excluded}" in Exclusions([("mine", pattern)])
    assert f"yours/{excluded}" not in Exclusions([("mine", pattern)])


def test_a_later_job_sees_new_and_edited_sidecars_without_listing_an_unchanged_folder(tmp_path, monkeypatch):
    photo, sidecar, scanned = tmp_path / "a.jpg", tmp_path / "a.xmp", []
    photo.write_bytes(b"x")
    assert listing.SidecarFinder().of(photo) is None
    sidecar.write_text("one")
    monkeypatch.setattr(listing, "_COARSEST_TICK", -1)
    first = listing.SidecarFinder().of(photo)
    monkeypatch.setattr(listing, "sidecars_in", scanned.append)
    sidecar.write_text("another")
    edited = listing.SidecarFinder().of(photo)
    assert first.names == edited.names == ["a.xmp"]
    assert first.stamp != edited.stamp
    assert not scanned
