"""The subwords that the news encoder knows, and their pretrained multilingual vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save
from tokenizers import Tokenizer

from recbole_xling.text.sentence_encoder import SentenceEncoder
from recbole_xling.text.tokens import tokenize
from recbole_xling.utils.errors import UserError
from recbole_xling.utils.ragged import Ragged

TOKENIZER_FILE, ARRAYS_FILE = "tokenizer.json", "vocabulary.safetensors"
TOKEN_VECTOR_RMS = 0.5
"""Root mean square of the token vectors' entries."""


@dataclass(frozen=True)
class Vocabulary:
    """Row 0 of the token table is padding, and row `i + 1` is the tokenizer's `subwords[i]`."""

    tokenizer: Tokenizer
    subwords: np.ndarray
    mean: np.ndarray
    projection: np.ndarray

    @classmethod
    def fit(
        cls, encoder: SentenceEncoder, known: Sequence[str], new: Sequence[str], size: int
    ) -> tuple[Self, np.ndarray]:
        """Return the vocabulary of these titles and its token table.

        The PCA is fitted on `known` only.
        """
        if size > encoder.size:
            raise UserError(
                f"embedding_size is {size}, but the vectors of '{encoder.name}' have only "
                f"{encoder.size} dimensions."
            )
        fitted = np.unique(tokenize(encoder.tokenizer, known)["subword"])
        if len(fitted) < 2:
            raise UserError(f"'{encoder.name}' can't read the titles. Is it for their languages?")
        others = np.setdiff1d(tokenize(encoder.tokenizer, new)["subword"], fitted)
        subwords = np.concatenate([fitted, others])
        vectors = encoder.embed_subwords(subwords.tolist())

        sample = vectors[: len(fitted)].astype(np.float64)
        variances, axes = np.linalg.eigh(np.cov(sample, rowvar=False, bias=True))
        projection = axes[:, ::-1][:, :size] * TOKEN_VECTOR_RMS / np.sqrt(variances[-size:].mean())
        vocabulary = cls(
            encoder.tokenizer,
            subwords,
            sample.mean(axis=0).astype(np.float32),
            np.ascontiguousarray(projection, dtype=np.float32),
        )
        return vocabulary, np.pad(vocabulary.project(vectors), ((1, 0), (0, 0)))

    @classmethod
    def load(cls, directory: Path) -> Self:
        tokenizer = Tokenizer.from_str((directory / TOKENIZER_FILE).read_text("utf-8"))
        return cls(tokenizer, **load_file(directory / ARRAYS_FILE))

    def save(self, directory: Path) -> None:
        (directory / TOKENIZER_FILE).write_text(self.tokenizer.to_str(), "utf-8")
        arrays = {"subwords": self.subwords, "mean": self.mean, "projection": self.projection}
        (directory / ARRAYS_FILE).write_bytes(save(arrays))

    def project(self, encoded_subwords: np.ndarray) -> np.ndarray:
        """Return token vectors from the sentence encoder's vectors."""
        return np.asarray((encoded_subwords - self.mean) @ self.projection)

    def encode(self, titles: Sequence[str]) -> Ragged:
        """Return each title's `subword` ids, and their `token` rows: 0 if not in the vocabulary."""
        return self.add_token_rows(tokenize(self.tokenizer, titles))

    def add_token_rows(self, pieces: Ragged) -> Ragged:
        return pieces.replace(token=pd.Index(self.subwords).get_indexer(pieces["subword"]) + 1)
