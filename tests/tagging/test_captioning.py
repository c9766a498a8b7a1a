from pathlib import Path

import pictures
import pytest

from babelens import machine
from babelens.errors import BadInput, MissingExtra, ModelError
from babelens.tagging.captioning import Captioner, first_sentence


def test_only_english_is_written():
    for lang in (None, "en", "en-GB", "eng"):
        Captioner.check_language(lang)
    with pytest.raises(BadInput, match="candidate captions"):
        Captioner.check_language("vi")


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setattr(machine, "installed_extras", list)
    with pytest.raises(MissingExtra, match="train"):
        Captioner()


def test_another_kind_of_model_is_refused(tiny_model):
    with pytest.raises(ModelError, match="SmolVLM"):
        Captioner(str(tiny_model)).caption(pictures.encode(pictures.noise(), "PNG"), [])


@pytest.mark.parametrize(
    ("answer", "sentence"),
    [
        (" A cat. It sleeps.", "A cat."),
        ("a cat,\nand more", "A cat."),
        ("The U.S. Capitol and St. Paul's, 1.5 m up", "The U.S. Capitol and St. Paul's, 1.5 m up."),
        ("The image shows a cup.", "A cup."),
        ("", ""),
    ],
)
def test_one_sentence_is_kept(answer, sentence):
    assert first_sentence(answer) == sentence


@pytest.mark.real
def test_a_real_caption():
    cat = Path(pytest.importorskip("skimage").data_dir) / "chelsea.png"
    caption = Captioner().caption(cat, ["cat", "<image>"])
    assert "cat" in caption.lower() and caption.endswith(".") and caption.count(".") == 1
