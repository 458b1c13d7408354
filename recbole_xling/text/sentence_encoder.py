"""Unit vectors for titles and for single subwords, from a multilingual sentence encoder."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from tqdm import tqdm

from recbole_xling.text.tokens import tokenize
from recbole_xling.text.weights import compute_weights_digest, set_loading_progress
from recbole_xling.utils.cache import TextCache
from recbole_xling.utils.errors import UserError, get_first_line
from recbole_xling.utils.hardware import has_bfloat16

BATCH_TOKENS = 4096


class SentenceEncoder:
    def __init__(
        self,
        name: str,
        device: torch.device,
        cache: TextCache | None = None,
        show_progress: bool = False,
    ) -> None:
        from sentence_transformers import SentenceTransformer  # takes seconds

        directory = Path(name).expanduser()
        self.name = str(directory.resolve()) if directory.is_dir() else name
        try:
            with set_loading_progress(show_progress):
                model = SentenceTransformer(self.name, device="cpu")
            self.tokenizer = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
        except Exception as error:  # The hub and each model class raise their own exception types.
            raise UserError(
                f"The sentence encoder '{name}' could not be loaded ({get_first_line(error)}). Set "
                "sentence_encoder to a sentence-transformers model on the hub, or to its directory."
            ) from error
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.digest = compute_weights_digest(model)
        self.size: int = model.get_embedding_dimension()
        self._dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32
        self._model = model.to(device, self._dtype).eval()
        self._device = device
        self._cache = cache
        self._show_progress = show_progress

    def embed_titles(self, titles: Sequence[str]) -> np.ndarray:
        return self._encode_cached("titles", titles, self._count_title_tokens, self._encode_titles)

    def embed_subwords(self, ids: Sequence[int]) -> np.ndarray:
        """Return each subword, encoded as if it were a whole sentence."""
        texts = [str(subword) for subword in ids]
        return self._encode_cached(
            "subwords", texts, lambda new: [3] * len(new), self._encode_subwords
        )

    def _encode_cached(
        self,
        kind: str,
        texts: Sequence[str],
        measure: Callable[[list[str]], list[int]],
        encode: Callable[[list[str]], torch.Tensor],
    ) -> np.ndarray:
        compute = partial(self._compute_batches, kind, measure, encode)
        if self._cache:
            results = self._cache.get_or_compute(
                f"{kind} {self.digest} {self._dtype}", texts, compute
            )
        else:
            fresh = dict(pair for batch in compute(sorted(set(texts))) for pair in batch)
            results = [fresh[text] for text in texts]
        return np.frombuffer(b"".join(results), np.float16).reshape(-1, self.size).astype("float32")

    def _compute_batches(
        self,
        kind: str,
        measure: Callable[[list[str]], list[int]],
        encode: Callable[[list[str]], torch.Tensor],
        texts: list[str],
    ) -> Iterator[list[tuple[str, bytes]]]:
        # Batches of one length need no padding, which would make a vector depend on its batch.
        lengths = np.array(measure(texts))
        with tqdm(total=len(texts), desc=f"Embed {kind}", disable=not self._show_progress) as bar:
            for length in np.unique(lengths):
                rows = np.flatnonzero(lengths == length)
                size = max(1, BATCH_TOKENS // max(1, length))
                for start in range(0, len(rows), size):
                    batch = [texts[row] for row in rows[start : start + size]]
                    with torch.inference_mode():
                        vectors = torch.nn.functional.normalize(encode(batch).float())
                    yield list(zip(batch, map(bytes, vectors.half().cpu().numpy()), strict=True))
                    bar.update(len(batch))

    def _count_title_tokens(self, titles: list[str]) -> list[int]:
        return tokenize(self.tokenizer, titles, special=True).lengths.tolist()

    def _encode_titles(self, titles: list[str]) -> torch.Tensor:
        return self._model.encode(
            titles, batch_size=len(titles), convert_to_tensor=True, show_progress_bar=False
        )

    def _encode_subwords(self, ids: list[str]) -> torch.Tensor:
        # A piece from inside a word can't be written as text, so it goes in by its id.
        sample = self.tokenizer.encode("a")
        special = sample.special_tokens_mask
        before = sample.ids[: special.index(0)]
        after = sample.ids[len(special) - special[::-1].index(0) :]
        rows = torch.tensor([[*before, int(id_), *after] for id_ in ids], device=self._device)
        output = self._model({"input_ids": rows, "attention_mask": torch.ones_like(rows)})
        return output["sentence_embedding"]
