import random
import unicodedata

import numpy as np
import pytest

from babelens import Library
from babelens.errors import BadInput, TooLarge
from babelens.models.encoders.checkpoints import WORD_ENCODER, Checkpoint
from babelens.models.encoders.compiled import CompiledTower
from babelens.models.encoders.onnx_towers import PROBE_PHOTOS, SiglipTexts
from babelens.models.model import Model
from babelens.models.multilingual.word_encoder import WordEncoder
from babelens.text.normalise import normalise
from babelens.vectors import unit

pytestmark = pytest.mark.real

QUERIES = {
    "eine Tasse Kaffee": "coffee",
    "kočka se zelenýma očima": "chelsea",
    "запуск ракеты": "rocket",
    "παλιά νομίσματα": "coins",
    "دراجة نارية حمراء": "motorcycle_left",
    "קיר לבנים": "brick",
    "एक बिल्ली": "chelsea",
    "ถ้วยกาแฟ": "coffee",
    "红色的摩托车": "motorcycle_left",
    "宇宙飛行士": "astronaut",
    "고양이": "chelsea",
    "xe máy màu đỏ": "motorcycle_left",
    "a red バイク in der Garage": "motorcycle_left",
    "kahawa": "coffee",  # Swahili
    "pikipiki": "motorcycle_left",
    "বিড়াল": "chelsea",  # Bengali
    "పిల్లి": "chelsea",  # Telugu
    "ድመት": "chelsea",  # Amharic, which only CLDR names
    "con meo": "chelsea",
    "xe may mau do": "motorcycle_left",
    "ten lua": "rocket",
    "billi": "chelsea",  # Hindi, Arabic and Russian in Latin letters
    "qahwa": "coffee",
    "raketa": "rocket",
    "ねこ": "chelsea",
    "ikati": "chelsea",  # Zulu
    "ppikipiki emmyufu": "motorcycle_left",  # Ganda, which the word encoder does not know
}


@pytest.fixture
def model(demo_library):
    return demo_library._searcher().model


@pytest.mark.parametrize(("query", "photo"), QUERIES.items())
def test_the_photo_comes_first_and_passes_the_cut_off(demo_library, query, photo):
    assert [hit.path.stem for hit in demo_library.search(query, limit=1)] == [photo]


@pytest.mark.parametrize(
    ("query", "lang", "photo"), [("paka", "sw", "chelsea"), ("mot tach ca phe", "vi", "coffee")]
)
def test_a_language_hint_settles_a_doubt(demo_library, query, lang, photo):
    assert [hit.path.stem for hit in demo_library.search(query, lang=lang, limit=1)] == [photo]


@pytest.mark.parametrize("text", ["my dog", "me and my sister", "our house", "any red car"])
def test_english_that_captions_lack_is_left_alone(model, text):
    assert model.parse_text(text, None).english == text


@pytest.mark.parametrize("query", ["black and white", "schwarzweiß", "noir et blanc"])
def test_black_and_white_finds_the_photos_without_colour(demo_library, query):
    found = {hit.path.stem for hit in demo_library.search(query)}
    assert {"camera", "coins"} <= found
    assert not found & {"astronaut", "chelsea", "coffee", "motorcycle_left", "retina", "rocket"}


@pytest.mark.parametrize("noun", ["woman", "dog", "red car"])
def test_a_leading_article_does_not_count_towards_the_cut_off(model, noun):
    found = model.text_side.without_packs([noun, f"a {noun}", f"the {noun}"], None)
    assert found.words.tolist() == [len(noun.split())] * 3


def test_bare_vietnamese_gets_its_diacritics(model):
    assert model.parse_text("con cho mau den", None).text == "con chó màu đen"


@pytest.mark.parametrize(
    "text",
    [
        "a man on a boat",
        "cat on a mat",
        "tin can",
        "la luna",
        "pan con ajo",
        "un tren",
        "ban dan mobil",
        "sapi",
    ],
)
def test_other_languages_are_not_taken_for_vietnamese(model, text):
    assert model.parse_text(text, None).text == text


@pytest.mark.parametrize(
    "forms",
    [
        ["hòa bình", "hoà bình", unicodedata.normalize("NFD", "HÒA  BÌNH")],
        ["バイク", "ﾊﾞｲｸ"],
        ["a cat", "Ａ\u3000ＣＡＴ", "a c\u200bat\n"],
        ["KIRMIZI BİSİKLET", "kırmızı bisiklet"],
    ],
)
def test_forms_of_one_text_give_the_same_hits(demo_library, forms):
    first, *others = (
        [(hit.id, hit.score) for hit in demo_library.search(form, cutoff=False)] for form in forms
    )
    assert all(hits == first for hits in others)


@pytest.mark.parametrize(
    ("filler", "ends"), [("this is what I saw ", "cat|rocket"), ("das habe ich gesehen ", "Katze|Rakete")]
)
def test_the_last_words_of_a_long_query_count(demo_library, filler, ends):
    leaning = np.subtract(*demo_library.embed([filler * 16 + end for end in ends.split("|")]))
    assert leaning @ np.subtract(*demo_library.embed(["cat", "rocket"])) > 0.01


@pytest.mark.parametrize("lang", ["german!", "de_DE_?", "12"])
def test_a_malformed_language_is_refused(demo_library, lang):
    with pytest.raises(BadInput):
        demo_library.search("Katze", lang=lang)


@pytest.mark.parametrize("text", ["🐈", "☕🚀", "2024", "٢٠٢٤", "?!", "…", "_", "\u0301", "a_b 1 ba", "ª ba"])
@pytest.mark.parametrize("lang", [None, "vi"])
def test_a_query_without_words_is_answered(demo_library, text, lang):
    assert np.linalg.norm(demo_library.embed(text, lang=lang)) == pytest.approx(1, abs=1e-4)


def test_any_text_gives_a_unit_vector_or_is_refused(demo_library):
    chance = random.Random(0)
    ranges = [(0, 0x80), (0x80, 0x370), (0x600, 0x1100), (0x2000, 0x3400), (0xD7F0, 0xE010), (0, 0x110000)]
    for _ in range(30):
        blocks = chance.choices(ranges, k=chance.randint(0, 8))
        text = "".join(chr(chance.randrange(*block)) + chance.choice(["", "", " "]) for block in blocks)
        try:
            vector = demo_library.embed(text, lang=chance.choice([None, "vi", "tr", "en", "tlh"]))
        except BadInput:
            assert not normalise(text)
        else:
            assert np.linalg.norm(vector) == pytest.approx(1, abs=1e-4), ascii(text)


def test_an_english_word_is_left_to_the_model_and_a_sentence_is_corrected_a_little(demo_library, model):
    texts = ["coffee", "a dog running in the snow"]
    word, sentence = (demo_library.embed(texts) * model.text_encoder().embed(texts)).sum(1)
    assert word == pytest.approx(1, abs=1e-6)
    assert 0.97 < sentence < 0.9999


def test_a_vector_does_not_depend_on_its_batch(demo_library):
    texts = ["雪の中の犬", "a cat", "con meo", "雪の中の犬"]
    alone = np.concatenate([demo_library.embed(text) for text in texts])
    assert demo_library.embed(texts) == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("kutta", "dog"),
        ("kalb", "dog"),
        ("poezd", "train"),
        ("でんしゃ", "train"),
        ("Zug at the station", "train at the station"),
        ("a dog named Bello", "a dog named bello"),
        ("Lina in the garden", "lina in the garden"),
        ("Luca in Rome", "luca in rome"),
        ("pikachu", "pikachu"),
        ("adidas sneakers", "adidas sneakers"),
        ("noir et blanc", "black and white photo"),
        ("schwarzweiß", "black and white photo"),
        ("embwa enzirugavu edduka mu muzira", "black dog snow"),
        ("inja emnyama igijima eqhweni", "black dog snow"),
    ],
)
def test_the_gloss_has_the_words_that_were_meant(model, text, words):
    assert set(words.split()) <= set(model.parse_text(text).english.split())


@pytest.mark.parametrize(
    "text",
    ["\ufdfa" * 220, "é." * 1000, "ba " * 660, "x" * 2000, "雪山犬" * 660, "ቐዀጟ" * 660, "a dog " * 330],
)
def test_the_longest_texts_take_the_models_at_most_ten_times_the_work(model, monkeypatch, text):
    tokens = {SiglipTexts: [], WordEncoder: []}
    run = CompiledTower.run

    def counted(tower, rows, alone=True):
        tokens[type(tower)].append(len(rows))
        return run(tower, rows, alone)

    model.text_side.parser.encoder()
    monkeypatch.setattr(CompiledTower, "run", counted)
    model.text_terms([text])
    assert 0 < len(tokens[SiglipTexts]) <= 10  # Every pass is padded to the same length.
    assert sum(tokens[WordEncoder]) <= 10 * 33


def test_a_text_that_grows_too_long_when_spelt_out_is_refused(model):
    with pytest.raises(TooLarge):
        model.text_terms(["\ufdfa" * 2000])


@pytest.mark.parametrize(
    ("text", "passes"), [("Eisvogel", 1), ("ein gefleckter Hund kämpft im Spielhaus", 2)]
)
def test_each_view_is_computed_once_and_only_if_it_counts(demo_library, model, monkeypatch, text, passes):
    embedded, embed = [], model.text_encoder().embed
    monkeypatch.setattr(model.text_encoder(), "embed", lambda texts: embedded.extend(texts) or embed(texts))
    assert demo_library.search(text).understood
    assert len(embedded) == passes


def test_a_wrong_hint_leaves_an_english_sentence_alone(model):
    assert not model.parse_text("a red car on the street", "de").is_foreign


def test_a_language_that_is_not_understood_is_told_from_an_absent_thing(demo_library):
    assert not demo_library.search("ᱥᱮᱛᱟ ᱫᱟᱜ ᱨᱮ ᱫᱟᱹᱲᱮᱫᱟ").understood
    assert demo_library.search("ein Elefant im Zirkus").understood


def test_the_word_encoder_agrees_with_transformers(model):
    import torch
    import transformers

    folder, encoder = Checkpoint(WORD_ENCODER).folder, model.text_side.parser.encoder()
    tokeniser = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModel.from_pretrained(folder, num_hidden_layers=8, dtype=torch.float32)
    for text in ["雪の中の犬", "一杯のコーヒー", "قطة على السرير", "a dog, in the sea", "एक बिल्ली"]:
        tokens = [piece.token for _, pieces in encoder.tokenise(text) for piece in pieces]
        assert tokens == tokeniser(text).input_ids[1:-1]
        with torch.no_grad():
            expected = network(**tokeniser(text, return_tensors="pt")).last_hidden_state[0, 1:-1].numpy()
        assert (unit(encoder.run_tokens(tokens)) * unit(expected)).sum(1).min() > 0.98


def test_english_never_fetches_the_word_encoder(tmp_path, monkeypatch):
    class Fetched(Exception):
        pass

    def fetch(_):
        raise Fetched

    monkeypatch.setattr(Model, "_word_encoder", fetch)
    monkeypatch.setattr(WordEncoder, "is_fetched", lambda: False)
    with Library(tmp_path / "library") as library:
        library.index(PROBE_PHOTOS)
        library.model.warm()
        for text in [
            "a cat",
            "golden retriver",
            "iphone",
            "Anna Schmidt",
            "café",
            "a latte at the café",
            "chat",
        ]:
            library.search(text)
        assert library.search("Katze")[0].path.stem == "chelsea"  # The word lists do for a listed word.
        with pytest.raises(Fetched):
            library.search("eine Katze mit grünen Augen")
