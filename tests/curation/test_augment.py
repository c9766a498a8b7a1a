import json
import random

import pytest
import tiny
from pools import chat_server, numbering, sentence, write_pool, written

from babelens.curation import Augmentation, augment
from babelens.curation.augmenting import wording
from babelens.curation.augmenting.drawing import Drawer
from babelens.curation.translators import Endpoint, TermBase
from babelens.curation.translators.glossary import Term
from babelens.datasets import read_dataset
from babelens.errors import BadInput, ModelError
from babelens.models.model import Model
from babelens.text.augmentation import swapped, thinned
from babelens.text.phrases import PhraseTable

CAPTION = "A dog sleeps on the sofa"


@pytest.fixture
def data(tmp_path):
    rows = [
        ("0.jpg", "en", CAPTION, "train"),
        ("1.jpg", "en", "A cat on a sofa", "test"),
        ("no.jpg", "en", "?", ""),
    ]
    return write_pool(tmp_path / "data", rows, ["image", "lang", "caption", "split"])


def test_the_command_marks_what_it_makes_and_leaves_test_rows_alone(babelens, data, tmp_path):
    with chat_server(numbering) as (url, _):
        methods = ["--to", "de", "--back-translate", "fr", "--substitute", "sw", "--synonyms", "--delete"]
        options = ["--variants", 2, "--endpoint", url, "--translator", "m", "--json"]
        (summary,) = babelens("augment", data, "--out", tmp_path / "out", *methods, *options).records
    source, test, *made = written(tmp_path / "out")
    assert (summary["found"], summary["copied"], len(summary["skipped"])) == (3, 2, 1)
    assert len(list(read_dataset(tmp_path / "out"))) == 2 + sum(summary["made"].values()) == 2 + len(made)
    assert source["origin"] == test["origin"] == "original"
    assert {(row["image"], row["split"], row["made_from"]) for row in made} == {("0.jpg", "train", CAPTION)}
    assert {(row["origin"], row["lang"], row["pair"] == source["pair"]) for row in made} == {
        ("translation", "de", True),
        ("back-translation", "en", True),
        ("dictionary", "sw", False),
        ("synonym", "en", False),
        ("deletion", "en", False),
    }
    captions = {row["caption"] for row in made}
    assert {f"de one {CAPTION}", f"de two {CAPTION}", f"en two fr one {CAPTION}"} < captions
    assert any("mbwa" in caption for caption in captions) and any("couch" in caption for caption in captions)


def test_a_dictionary_of_ones_own_and_a_glossary(data, tmp_path):
    (words := tmp_path / "words.tsv").write_text("en\tbrx\ndog\tसैमा\n", "utf-8")
    augment(data, tmp_path / "out", Augmentation(substitute=["brx"], dictionary=words))
    assert written(tmp_path / "out")[-1]["caption"] == "A सैमा sleeps on the sofa"
    augment(
        data, tmp_path / "out", Augmentation(deletion=True, variants=16, glossary=TermBase([Term("sofa")]))
    )
    captions = [row["caption"] for row in written(tmp_path / "out")]
    assert len(captions) == len(set(captions)) > 5 and all("sofa" in caption for caption in captions)


def test_rewording_keeps_a_term_and_not_its_translation(tmp_path):
    rows = [("0.jpg", "en", CAPTION), ("1.jpg", "", "12 34 56 78 90")]  # The second is in no language.
    data = write_pool(tmp_path / "data", rows, ["image", "lang", "caption"])
    glossary = TermBase([Term("sofa", "Couch"), Term("dog", "Hund", "de")])
    augment(data, tmp_path / "out", Augmentation(deletion=True, variants=4, glossary=glossary))
    made = [row["caption"] for row in written(tmp_path / "out") if row["made_from"] == CAPTION]
    assert made and all("sofa" in caption and "dog" in caption for caption in made)


def test_mistakes_are_named_before_any_work(data, tmp_path):
    with pytest.raises(BadInput, match="Nothing to make"):
        Augmentation()
    with pytest.raises(BadInput, match=r"up to 0\.2"):
        Augmentation(deletion=True, synthetic_share=0.5)
    with pytest.raises(BadInput, match="no words in brx"):
        augment(data, tmp_path / "out", Augmentation(substitute=["brx"]))
    with chat_server(numbering) as (url, requests), pytest.raises(BadInput, match="from en to ja"):
        augment(data, tmp_path / "out", Augmentation(["de", "ja"], translator=Endpoint(url, "m", ["de"])))
    assert not requests
    with pytest.raises(ModelError, match="diffusers cannot load"):
        Drawer(str(tmp_path))._load(None)


@pytest.mark.parametrize("lang", ["en", "hi", "ja", "th"])
def test_deletion_leaves_the_rest_in_order(lang):
    chance, shorter = random.Random(0), 0
    for text in (sentence(lang, number) for number in range(30)):
        result, rest = thinned(text, chance, 0.3), iter(text)
        assert result and all(character in rest for character in result)
        shorter += len(result) < len(text)
    assert shorter > 20


def test_swaps_take_whole_phrases_and_no_ambiguous_word():
    swaps = PhraseTable({"hot dog": ["frank"], "dog": ["hound"], "犬": ["ワン"]})
    assert (
        swapped("Dog, dogma, HOT  dog; 白い犬", swaps, random.Random(0), 1) == "Hound, dogma, frank; 白いワン"
    )
    assert wording.dictionary("de").find("a dog") and not wording.dictionary("de").find("a crane")


def write_pipeline(folder, seed):
    """Stable Diffusion in miniature."""
    import diffusers
    import torch
    import transformers

    tokeniser = transformers.AutoTokenizer.from_pretrained(
        tiny.write_clip(folder / "clip"), model_max_length=32
    )
    text = json.loads((folder / "clip/config.json").read_bytes())["text_config"]
    torch.manual_seed(seed)
    small = {"block_out_channels": [8], "norm_num_groups": 4, "layers_per_block": 1, "sample_size": 16}
    blocks = {"down_block_types": ["CrossAttnDownBlock2D"], "up_block_types": ["CrossAttnUpBlock2D"]}
    diffusers.StableDiffusionPipeline(
        vae=diffusers.AutoencoderKL(**small),
        text_encoder=transformers.CLIPTextModel(transformers.CLIPTextConfig(**text)),
        tokenizer=tokeniser,
        unet=diffusers.UNet2DConditionModel(**small, **blocks, cross_attention_dim=tiny.WIDTH),
        scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained(folder)


def test_drawings_are_filtered_and_capped(tmp_path, tiny_model):
    write_pipeline(pipeline := tmp_path / "pipeline", 0)
    data = write_pool(tmp_path / "data", [(f"{n // 2}.jpg", sentence("en", n)) for n in range(18)])

    def drawn(source, out, least):
        settings = Augmentation(drawer=Drawer(str(pipeline), 1, least))
        summary = augment(source, tmp_path / out, settings, Model(str(tiny_model)))
        return [s for s in read_dataset(tmp_path / out) if s.extra["origin"] == "synthetic"], summary.warnings

    assert drawn(data, "out", 1) == ([], ["2 of 2 drawings did not fit their captions."])
    usual, _ = drawn(data, "out", None)
    everything, _ = drawn(data, "out", -1)
    assert len({sample.image for sample in everything}) == 2
    assert {sample.image for sample in usual} <= {sample.image for sample in everything}
    again, warnings = drawn(tmp_path / "out", "again", -1)
    assert len(again) == 2 and "Nothing was drawn" in warnings[0]
