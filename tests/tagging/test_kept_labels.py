"""A long list of labels is embedded once for a library, not in every process."""

from babelens import Library
from babelens.models.model import Model


def test_a_long_list_is_embedded_once_and_again_after_damage(library, photos, monkeypatch):
    library.index(photos)
    labels, asked, text_terms = [f"thing {number}" for number in range(100)], [], Model.text_terms
    monkeypatch.setattr(Model, "text_terms", lambda *args: asked.append(len(args[1])) or text_terms(*args))

    def tags(labels):
        with Library(library.path) as again:
            return list(again.tag(labels, top=3))

    first = tags(labels)
    assert (tags(labels), asked) == (first, [100])
    (file,) = (library.path / "index" / "labels").iterdir()
    file.write_bytes(file.read_bytes()[:-4] + b"oops")
    assert (tags(labels), asked) == (first, [100, 100])
    tags([*labels, "another"])
    assert asked == [100, 100, 101]
