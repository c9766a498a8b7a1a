"""Tiny seeded models with real architectures, and pictures that they tell apart."""

import io
import json
import string

import numpy as np
from PIL import Image

SIDE, WIDTH, LENGTH = 32, 64, 16
_TOWER = {"hidden_size": WIDTH, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
_VISION = _TOWER | {"image_size": SIDE, "patch_size": 8}
_SENTENCES = ["a dog in the snow", "a red cat on the beach", "ein hund im schnee", "blue sky at sunset"]


def picture(seed, size=(64, 48)):
    """Blocks of colour, different for each seed."""
    blocks = np.random.default_rng(seed).integers(0, 2, (4, 4, 3), np.uint8) * 255
    return Image.fromarray(blocks).resize(size, Image.Resampling.NEAREST)


def write_picture(path, seed, **options):
    """Save `picture(seed)` in the format that the name says, and return the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    picture(seed).save(path, **options)
    return path


def write_siglip(folder, seed=0):
    """A SigLIP 2 in miniature, which the ONNX compiler takes and transformers loads."""
    import sentencepiece
    from transformers import SiglipConfig, SiglipModel

    tokeniser = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(_SENTENCES),
        model_writer=tokeniser,
        model_type="bpe",
        vocab_size=320,
        byte_fallback=True,
        add_dummy_prefix=False,
        normalization_rule_name="identity",
        pad_id=0,
        eos_id=1,
        bos_id=2,
        unk_id=3,
        eos_piece="<eos>",
        bos_piece="<bos>",
        minloglevel=2,
    )
    tokens = {"vocab_size": 320, "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2}
    text = _TOWER | tokens | {"max_position_embeddings": LENGTH}
    _save(SiglipModel(SiglipConfig(text_config=text, vision_config=_VISION)), folder, seed)
    (folder / "tokenizer.model").write_bytes(tokeniser.getvalue())
    markers = {"add_bos_token": False, "add_eos_token": True, "padding_side": "right"}
    _settings(folder, "tokenizer_config", tokenizer_class="GemmaTokenizer", **markers)
    _preprocessing(folder, "Siglip", size={"height": SIDE, "width": SIDE})
    return folder


def write_clip(folder, seed=0):
    """A CLIP in miniature, which only PyTorch runs."""
    from transformers import CLIPConfig, CLIPModel

    letters = [letter + end for end in ("", "</w>") for letter in string.ascii_lowercase]
    pieces = [*letters, "<|startoftext|>", "<|endoftext|>"]
    last = len(pieces) - 1
    tokens = {"vocab_size": len(pieces), "bos_token_id": last - 1, "eos_token_id": last, "pad_token_id": last}
    text = _TOWER | tokens | {"max_position_embeddings": 2 * LENGTH}
    _save(CLIPModel(CLIPConfig(text_config=text, vision_config=_VISION, projection_dim=48)), folder, seed)
    _settings(folder, "vocab", **{piece: number for number, piece in enumerate(pieces)})
    (folder / "merges.txt").write_text("#version: 0.2\n")
    _settings(folder, "tokenizer_config", tokenizer_class="CLIPTokenizer")
    crop = {"do_center_crop": True, "crop_size": {"height": SIDE, "width": SIDE}}
    _preprocessing(folder, "CLIP", size={"shortest_edge": SIDE}, **crop)
    return folder


def _save(model, folder, seed):
    """The usual initialisation maps all inputs to nearly one vector, so the weights are drawn here."""
    import torch

    random = np.random.default_rng(seed)
    for name, weight in sorted(model.named_parameters()):
        if weight.ndim > 1:
            values = random.normal(0, weight[0].numel() ** -0.5, weight.shape)
        else:
            values = random.normal("norm" in name and name.endswith("weight"), 0.02, weight.shape)
        if not name.startswith("logit_"):
            weight.data = torch.tensor(values, dtype=torch.float32)
    model.save_pretrained(folder)


def _preprocessing(folder, family, **steps):
    tones = {"resample": 2, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    classes = {"image_processor_type": f"{family}ImageProcessor", "processor_class": f"{family}Processor"}
    _settings(folder, "preprocessor_config", **classes, **tones, **steps)


def _settings(folder, name, /, **settings):
    (folder / f"{name}.json").write_text(json.dumps(settings))
