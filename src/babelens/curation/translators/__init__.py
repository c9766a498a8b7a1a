"""Translators behind one protocol, and what they all share: batches, a cache and a glossary."""

from babelens.curation.translators.endpoint import Endpoint
from babelens.curation.translators.glossary import TermBase
from babelens.curation.translators.local import Local
from babelens.curation.translators.translating import Column, SourceText, Translating, Translator

__all__ = ["Column", "Endpoint", "Local", "SourceText", "TermBase", "Translating", "Translator"]
