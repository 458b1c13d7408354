"""d'': each source title in the target's language, and for one baseline the reverse."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self

import torch

from recbole_xling.formats.text import iterate_csv_rows, iterate_lines, split_tab_fields
from recbole_xling.text.seq2seq import ModelTranslator, get_default_model
from recbole_xling.utils.cache import TextCache
from recbole_xling.utils.errors import UserError, build_line_error

WORD = re.compile(r"\w+")


class Translator(Protocol):
    def translate(self, ids: Sequence[str], titles: Sequence[str]) -> list[str]:
        """Return one translation for each article, or "" where there is none."""


class NoTranslator:
    def translate(self, ids: Sequence[str], titles: Sequence[str]) -> list[str]:
        return [""] * len(titles)


class FileTranslator:
    """Reads existing translations: an id and a title, as CSV if the name ends in .csv and otherwise
    tab-separated.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.translations: dict[str, str] = {}
        for number, fields in self._iterate_rows():
            if len(fields) < 2 or any(fields[2:]):
                separator = "comma" if path.suffix.lower() == ".csv" else "tab"
                problem = f"expected an article id and its translation, separated by a {separator}."
                raise build_line_error(path, number, problem)
            article, title = fields[0].strip(), " ".join(fields[1].split())
            if self.translations.setdefault(article, title) != title:
                raise build_line_error(
                    path, number, f"'{article}' already has another translation."
                )

    def translate(self, ids: Sequence[str], titles: Sequence[str]) -> list[str]:
        translations = [self.translations.get(article, "") for article in ids]
        if not any(translations):
            raise UserError(
                f"{self.path} translates none of the articles. They have ids like {ids[0]}."
            )
        return translations

    def _iterate_rows(self) -> Iterator[tuple[int, list[str]]]:
        lines = _read_lines(self.path)
        if self.path.suffix.lower() != ".csv":
            return ((number, split_tab_fields(line)) for number, line in lines)
        return ((number, row) for number, row in iterate_csv_rows(lines, self.path) if any(row))


class WordListTranslator:
    """Word for word, from lines of two words as in MUSE's dictionaries. The first pair wins."""

    def __init__(self, path: Path, swapped: bool = False) -> None:
        self.path = path
        self.words: dict[str, str] = {}
        for number, line in _read_lines(path):
            pair = split_tab_fields(line.strip()) if "\t" in line.strip() else line.split()
            if len(pair) != 2 or not all(pair):
                problem = "expected a word and its translation, separated by a tab or a space."
                raise build_line_error(path, number, problem)
            word, translation = pair[::-1] if swapped else pair
            self.words.setdefault(word.lower(), translation)

    def translate(self, ids: Sequence[str], titles: Sequence[str]) -> list[str]:
        translations = [WORD.sub(self._translate_word, title) for title in titles]
        if translations == list(titles):
            raise UserError(
                f"{self.path} translates no word of the titles. Its first column has to be in "
                "the language to translate from."
            )
        return translations

    def _translate_word(self, match: re.Match[str]) -> str:
        word = match[0]
        translation = self.words.get(word.lower(), word)
        if translation.lower() == word.lower():
            return word
        return translation[0].upper() + translation[1:] if word[0].isupper() else translation


FILE_KINDS = ("file", "words")


@dataclass(frozen=True)
class TranslatorSpec:
    """A parsed `translator` or `reverse_translator` setting."""

    key: str
    kind: str
    """none, auto, file, words or model."""
    location: str
    """The file, or the model's directory or name."""
    swapped: bool = False
    """Whether a word list is read from its second column to its first."""

    @classmethod
    def parse(cls, key: str, setting: str) -> Self:
        kind, _, location = setting.partition(":")
        if kind in FILE_KINDS:
            return cls(key, kind, location)
        return cls(key, setting, "") if setting in ("none", "auto") else cls(key, "model", setting)

    def reverse_direction(self) -> Self:
        if self.kind == "file":
            raise UserError(
                "The target's titles have to be translated, and the translator's file has only "
                "the source's. Set reverse_translator."
            )
        return replace(self, key="reverse_translator", swapped=True)

    def load(
        self, source: str, target: str, device: torch.device, cache: TextCache, show_progress: bool
    ) -> Translator:
        if self.kind in ("auto", "model") and not (source and target):
            raise UserError(
                f"The {self.key} has to know both languages, and a table doesn't tell its own. Set "
                f"source_language and target_language, or {self.key}=none."
            )
        if self.kind == "none" or (self.kind == "auto" and source == target):
            return NoTranslator()
        if self.kind == "file":
            return FileTranslator(Path(self.location))
        if self.kind == "words":
            return WordListTranslator(Path(self.location), self.swapped)
        name = get_default_model(source, target) if self.kind == "auto" else self.location
        return ModelTranslator(name, source, target, device, cache, show_progress, self.key)


def _read_lines(path: Path) -> list[tuple[int, str]]:
    with path.open("rb") as stream:
        return list(iterate_lines(stream, path))
