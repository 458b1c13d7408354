"""Ranks articles with a trained model."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from recbole_xling.config.entries import parse_flag_entries
from recbole_xling.config.parsing import PARSER_KEYS
from recbole_xling.config.settings import InputSettings
from recbole_xling.config.validation import validate_entries
from recbole_xling.formats.builder import normalize_text
from recbole_xling.formats.limits import validate_title
from recbole_xling.models.queries import EncodedItems, QueryBatch
from recbole_xling.persistence.model_directory import SavedModel
from recbole_xling.serving.catalogue import Catalogue
from recbole_xling.serving.embedder import Embedder
from recbole_xling.serving.inputs import Table, parse_list
from recbole_xling.utils.cache import TextCache
from recbole_xling.utils.errors import UserError, format_suggestion
from recbole_xling.utils.hardware import select_device


class Recommender:
    """Use it to score articles with a run's `model/` directory, without the training data.

    `rank` encodes its titles on every call. To rank the same articles often, `index` them.
    """

    def __init__(
        self,
        saved: SavedModel,
        cache: TextCache | None = None,
        show_progress: bool = False,
        gpu_id: int | None = None,
    ) -> None:
        device = select_device(use_gpu=True, gpu_id=gpu_id)
        saved.model.to(device)
        self._saved = saved
        self._embedder = Embedder(saved, device, cache, show_progress)

    @classmethod
    def load(
        cls,
        path: str | Path,
        cache_dir: str | Path | None = None,
        sentence_encoder: str | Path | None = None,
        show_progress: bool = False,
        gpu_id: int | None = None,
        model: str | None = None,
    ) -> Self:
        """Load a run's `model/` directory.

        `cache_dir` keeps the titles' sentence embeddings for later processes. `sentence_encoder` is
        the directory of the run's encoder, if it has moved. `gpu_id` selects a GPU, if there is
        one; the default is the CPU. `model` is the `package.module:Class` of an external model,
        which allows importing it.
        """
        saved = SavedModel.read(Path(path).expanduser(), model)
        if sentence_encoder:
            moved = saved.sentence_encoder | {"name": str(sentence_encoder)}
            saved = replace(saved, sentence_encoder=moved)
        cache = TextCache(Path(cache_dir).expanduser()) if cache_dir else None
        return cls(saved, cache, show_progress, gpu_id)

    @property
    def device(self) -> torch.device:
        """The device on which it encodes and scores."""
        return self._embedder.device

    @property
    def needs_events(self) -> bool:
        """Whether it ranks by the site's traffic."""
        return self._saved.model.dimensions.live_signals

    @torch.no_grad()
    def rank(self, history: Iterable[str], candidates: Iterable[str]) -> np.ndarray:
        """One score per candidate title, in order. `history` runs from oldest to newest."""
        if self.needs_events:
            raise UserError(
                f"This {self._saved.name} ranks by the site's traffic, and titles alone can't "
                "give its scores. Use index(articles, events), and rank with the catalogue."
            )
        history_titles = [title for title in _parse_titles("history", history) if title]
        history_titles = history_titles[-self._saved.target_history :]
        titles = [
            "",
            *history_titles,
            *_parse_titles("candidates", candidates),
        ]  # Row 0 is padding.
        vectors = self._embedder.encode_articles(pd.DataFrame({"title": titles}))
        rows = torch.arange(len(titles), device=self.device)
        history_rows, candidate_rows = rows.tensor_split([1 + len(history_titles)])
        histories = history_rows[None, min(len(history_titles), 1) :]  # An empty one is padding.
        zero = rows[:1]
        queries = QueryBatch(
            histories=histories,
            history_timestamps=torch.zeros_like(histories),
            users=zero,
            user_rows=zero,
            timestamps=zero,
            candidates=candidate_rows,
            query_indices=torch.zeros_like(candidate_rows),
        )
        items = EncodedItems(vectors, histories, candidate_rows)
        return self._saved.model.score_candidates(queries, items).numpy(force=True)

    def index(
        self,
        articles: Table = (),
        events: Table | None = None,
        follows: Table | None = None,
        **settings: Any,
    ) -> Catalogue:
        """Encode articles once, to rank them by id and to find users' top k.

        The tables have the columns of the `table` format. `settings` are target_columns,
        target_date_order, max_daily_clicks and target_encoding. The first three default to those of
        training.
        """
        for key in settings.keys() - PARSER_KEYS:
            raise UserError(f"index has no setting '{key}'.{format_suggestion(key, PARSER_KEYS)}")
        export = self._saved.export
        settings = {"max_daily_clicks": export["max_daily_clicks"]} | settings
        options = validate_entries(InputSettings, parse_flag_entries(settings)).get_parser_options(
            "target"
        )
        date_order = options.date_order or export["date_order"]
        parser_options = replace(options, default_columns=export["columns"], date_order=date_order)
        catalogue = Catalogue(self._saved, self._embedder, parser_options)
        if (
            events is not None
        ):  # Parse the events before encoding, so that an invalid table fails early.
            catalogue.add_events(events, follows)
        elif follows is not None:
            raise UserError("follows are of no use without events.")
        catalogue.add(articles)
        return catalogue


def _parse_titles(name: str, titles: Iterable[str]) -> list[str]:
    titles = parse_list(name, titles)
    for title in titles:
        if not isinstance(title, str):
            raise UserError(f"{name} has to hold titles, not {title!r}.")
        validate_title(title, name)
    return list(normalize_text(pd.Series(titles, dtype=object)))
