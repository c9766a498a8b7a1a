"""The names that the manual of version 0.2 shows still exist, but for those that the changelog retires."""

import dataclasses
import inspect
import pkgutil
import re
from pathlib import Path

import manual

import babelens
from babelens.training.recipes import schema

NAMES = Path(__file__).with_name("names.txt")
IMPORTS = """
babelens:Library babelens:Entry babelens:Hit babelens:Tag babelens:Tagged babelens:IndexReport
babelens:CatalogueReport babelens:Stopped babelens:BabelensError
babelens.curation:curate babelens.curation:Curation babelens.curation:augment babelens.curation:Augmentation
babelens.curation.translators:Column babelens.curation.translators:Translator babelens.datasets:read_dataset
babelens.evaluation:evaluate babelens.evaluation:compare babelens.evaluation:Settings
babelens.evaluation.metrics babelens.models.model:Model babelens.images.limits:MAX_MEMORY
babelens.images.limits:MAX_PIXELS babelens.images.limits:MAX_JPEG_PIXELS babelens.training.learning:learn
babelens.training.recipes:read_recipe babelens.training.gradient.run:train
"""
WITH_METHODS = [
    "babelens:Library",
    "babelens.indexing.catalogue:Catalogue",
    "babelens.search.history:History",
]


def python_names():
    for path in IMPORTS.split():
        found = pkgutil.resolve_name(path)
        yield path
        if dataclasses.is_dataclass(found):
            yield from (f"{path}.{field.name}" for field in dataclasses.fields(found))
        elif inspect.isfunction(found):
            yield from calls(path, found)
    for owner in map(pkgutil.resolve_name, WITH_METHODS):
        for name, member in vars(owner).items():
            if not name.startswith("_"):
                yield f"{owner.__name__}.{name}"
                yield from calls(f"{owner.__name__}.{name}", member) if callable(member) else ()
    yield from calls("Library", babelens.Library)


def calls(name, function):
    return [
        f"{name}({parameter})" for parameter in inspect.signature(function).parameters if parameter != "self"
    ]


def command_names(options):
    return [
        f"babelens {path} {option}" for path, names in options.items() for option in names if option[0] == "-"
    ]


def http_names(openapi):
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            yield (request := f"{method.upper()} {path}")
            yield from (f"{request}?{parameter['name']}" for parameter in operation.get("parameters", ()))


def recipe_names():
    for name, section in vars(schema).items():
        if name.endswith(("Recipe", "Stage")):
            yield from (f"{name}.{key}" for key in section.model_fields)
    yield from (f"loss {name}" for name in schema.Loss.__args__)
    yield from (f"recipe {file.stem}" for file in Path(schema.__file__).parent.glob("*.toml"))


def variables():
    for file in Path(babelens.__file__).parent.glob("**/*.py"):
        yield from re.findall(r"BABELENS_[A-Z_]*[A-Z]", file.read_text("utf-8"))


def test_no_released_name_is_gone():
    present = {
        *python_names(),
        *command_names(manual.options()),
        *(f"babelens {path}" for path in manual.commands() if path),
        *http_names(manual.openapi()),
        *recipe_names(),
        *variables(),
    }
    assert sorted(set(NAMES.read_text("utf-8").splitlines()) - present) == []
