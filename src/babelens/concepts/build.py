"""Derive the vocabulary's names from WordNet and CLDR: `python -m babelens.concepts.build WORDNET CLDR`."""

import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree import ElementTree

from babelens.concepts import wordnet
from babelens.concepts.vocabulary import DATA, concepts
from babelens.errors import BadInput
from babelens.text.languages import closest, language_tag

_FEWEST_NAMES = 100
_SLURS = re.compile(r"\b(coon|gypsy|peckerwood|pussy)\b")
"""In names of animals and dances that WordNet does not mark as offensive."""


def wordnet_names(folder: Path) -> dict[str, list[str]]:
    """Further English names: the synset's lemmas whose commonest sense it is, and that are not taken."""
    lemmas = {synset.id: synset.lemmas for synset in wordnet.synsets(folder)}
    first = wordnet.first_senses(folder)
    taken = {name.lower() for concept in concepts().values() for name in (concept.name, *concept.synonyms)}
    return {
        id: [
            lemma
            for lemma in lemmas.get(concept.wordnet, ())
            if first.get(lemma) == concept.wordnet
            and lemma not in taken
            and len(lemma) > 3
            and not _SLURS.search(lemma)
        ]
        for id, concept in concepts().items()
        # WordNet's other words for people are often guesses at who they are.
        if concept.wordnet and "people" not in (concept.parent, concepts()[concept.parent or id].parent)
    }


def cldr_names(file: Path) -> dict[str, list[str]]:
    """The short name of each concept's emoji, in one locale."""
    short = {
        entry.attrib["cp"]: entry.text
        for entry in ElementTree.parse(file).iter("annotation")
        if entry.get("type") == "tts" and entry.text and entry.text != "↑↑↑"
    }
    emoji = {id: concept.emoji.replace("\ufe0f", "") for id, concept in concepts().items()}
    return {id: [short[character]] for id, character in emoji.items() if character in short}


def build(wordnet_folder: Path, cldr_folder: Path, out: Path = DATA) -> None:
    _write(out / "wordnet.tsv", wordnet_names(wordnet_folder))
    annotations = cldr_folder / "common" / "annotations"
    english, done = cldr_names(annotations / "en.xml"), ["en"]
    for file in sorted(annotations.glob("*.xml"), key=lambda file: (len(file.stem), file.stem)):
        try:
            language = language_tag(file.stem)
        except BadInput:  # root.xml
            continue
        found = cldr_names(file)
        # Unfinished locales hold English placeholders, which must not pass for translations.
        if sum(found[id] == english.get(id) for id in found) > len(found) / 4:
            found = {id: names for id, names in found.items() if names != english.get(id)}
        if len(found) >= _FEWEST_NAMES and not closest(language, done):
            _write(out / "cldr" / f"{language}.tsv", found)
            done.append(language)


def _write(file: Path, names: Mapping[str, Iterable[str]]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    rows = [f"{id}\t{joined}\n" for id, group in names.items() if (joined := "|".join(group))]
    file.write_text("".join(["id\tname\n", *rows]), "utf-8", newline="\n")


if __name__ == "__main__":
    build(*map(Path, sys.argv[1:]))
