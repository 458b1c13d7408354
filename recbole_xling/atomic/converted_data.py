"""A converted directory, loaded into memory."""

from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from safetensors.numpy import load_file
from torch import Tensor

from recbole_xling.atomic.live_data import LiveData
from recbole_xling.atomic.manifest import is_converted, read_manifest
from recbole_xling.atomic.tables import get_atomic_path, parse_lists, read_table
from recbole_xling.atomic.traffic_file import read_traffic
from recbole_xling.atomic.writer import VECTORS_FILE
from recbole_xling.config.settings import ProtocolSettings
from recbole_xling.split.protocol import Split
from recbole_xling.utils.errors import UserError
from recbole_xling.utils.hashing import hash_rows
from recbole_xling.utils.ragged import Ragged

SPLITS = list(Split)
TEXT_COLUMNS = ("raw_item_id", "item_domain", "title", "category", "author", "translation")


def gather_histories(
    columns: dict[str, Tensor], starts: Tensor, lengths: Tensor, width: int
) -> dict[str, Tensor]:
    """Return the given spans of `history_columns` as matrices, padded on the right with zeros."""
    offsets = torch.arange(width, device=starts.device)
    indices = (starts[:, None] + offsets).masked_fill(offsets >= lengths[:, None], -1)
    return {name: column[indices] for name, column in columns.items()}


class ConvertedData:
    """The users, items, histories, impressions and clicks of both domains.

    The files' ids count from 1. Every table here has a padding row 0 and is indexed by id.
    `split_clicks` returns copies that differ only in `clicks`.
    """

    clicks: dict[str, Tensor]
    """The columns user_id, item_id, timestamp, impression_id, split and shot."""
    history_columns: dict[str, Tensor]
    """For each history field of a batch: all histories concatenated, then one zero for padding."""

    def __init__(
        self,
        directory: Path,
        protocol: ProtocolSettings,
        with_traffic: bool = False,
        with_history_timestamps: bool = False,
    ) -> None:
        if not is_converted(directory):
            raise UserError(
                f"{directory} was not written by `recbole-xling convert`. With several machines, "
                "each needs that directory under its data_path."
            )
        self.directory, self.protocol = directory, protocol
        self.manifest = read_manifest(directory)
        self.vectors = load_file(directory / VECTORS_FILE)
        if with_traffic and not self.manifest["settings"]["live_signals"]:
            raise UserError(f"{directory} has no traffic. Convert with live_signals=True.")
        self.live = LiveData(read_traffic(directory)) if with_traffic else None
        self.users = self._read_table("user", raw_user_id=str, user_domain=str)
        self.items = self._read_table(
            "item", known=int, neighbour_list=str, **dict.fromkeys(TEXT_COLUMNS, str)
        )
        self.neighbours = parse_lists(self.items.pop("neighbour_list"), "item")
        self._load_histories(with_history_timestamps)
        self._load_impressions()
        self._load_clicks()

    def split_clicks(self, trains_on_target: bool, trains_on_source: bool) -> list[Self]:
        """Return the training, validation and test data."""
        split = self.clicks["split"]
        is_source = (split == SPLITS.index(Split.SOURCE)) & trains_on_source
        masks = [
            self._select_shots() & trains_on_target | is_source,
            split == SPLITS.index(Split.VALID),
            split == SPLITS.index(Split.TEST),
        ]
        parts = [copy(self) for _ in masks]
        for part, mask in zip(parts, masks, strict=True):
            part.clicks = {name: column[mask] for name, column in self.clicks.items()}
        return parts

    def get_click_indices(self, split: Split) -> np.ndarray:
        return np.flatnonzero(self.clicks["split"].numpy() == SPLITS.index(split))

    def count_users_and_clicks(self, split: Split) -> dict[str, int]:
        users = self.clicks["user_id"].numpy()[self.get_click_indices(split)]
        return {"users": len(np.unique(users)), "clicks": len(users)}

    @property
    def table(self) -> pd.DataFrame:
        """The items under the column names of an articles table."""
        return self.items.rename(columns={"raw_item_id": "article_id", "author": "author_id"})

    def get_tokens(self, length: int, column: str = "title") -> Tensor:
        """Return the first `length` tokens of each item's `title` or `translation`, zero-padded."""
        rows = Ragged(self.vectors[f"{column}_lengths"], token=self.vectors[f"{column}_tokens"])
        return torch.from_numpy(rows.to_padded("token", length))

    def get_sentence_embeddings(self) -> Tensor:
        return torch.from_numpy(self.vectors["title_vectors"])

    @property
    def known_items(self) -> np.ndarray:
        """A mask of the articles from before the evaluation period."""
        return np.asarray(self.items["known"] == 1)

    def list_labels(self, column: str, items: np.ndarray) -> list[str]:
        """Return the sorted, distinct, non-empty values that `items` have in `column`."""
        return np.setdiff1d(self.items[column].to_numpy(dtype=object)[items], [""]).tolist()

    def get_domain_mask(self, domain: str) -> np.ndarray:
        """Return a mask of the `source` or the `target` items."""
        return (self.items["item_domain"] == domain).to_numpy(dtype=bool, copy=True)

    def compute_domain_mean_embedding(self, domain: str) -> Tensor:
        """Return the mean sentence embedding of a domain's `known_items`."""
        mask = self.get_domain_mask(domain) & self.known_items
        vectors = torch.from_numpy(self.vectors["title_vectors"][mask])
        return vectors.float().sum(dim=0) / max(len(vectors), 1)

    def get_impression_users(self, impressions: np.ndarray) -> np.ndarray:
        return self.impressions["impression_user_id"].to_numpy()[impressions]

    def get_impression_times(self, impressions: np.ndarray) -> np.ndarray:
        return self.impressions["impression_timestamp"].to_numpy()[impressions]

    def select_first_impression_per_user(self, impressions: np.ndarray) -> np.ndarray:
        """Return each user's first entry of `impressions`, ordered by user id."""
        return impressions[np.unique(self.get_impression_users(impressions), return_index=True)[1]]

    def get_histories(
        self, impressions: np.ndarray, before_evaluation_start: bool = False
    ) -> np.ndarray:
        """Return the history items that a model sees for each impression, oldest first."""
        return self.build_history_features(impressions, before_evaluation_start)[
            "item_id_list"
        ].numpy()

    def get_full_history(self, impression: int) -> Tensor:
        """Return every item that the user had clicked before the impression."""
        start = self._history_offsets[self._history_id[impression]]
        return self.history_columns["item_id_list"][
            start : start + self._history_length[impression]
        ]

    def build_history_features(
        self, impressions: np.ndarray, before_evaluation_start: bool = False
    ) -> dict[str, Tensor]:
        """Return `item_id_list` and, with history timestamps, `timestamp_list`."""
        starts, lengths = self.get_history_spans(impressions, before_evaluation_start)
        spans = torch.from_numpy(starts), torch.from_numpy(lengths)
        return gather_histories(self.history_columns, *spans, int(lengths.max(initial=1)))

    def get_history_spans(
        self, impressions: np.ndarray, before_evaluation_start: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the start in `history_columns` and the length of each impression's history."""
        histories, stop = self._history_id[impressions], self._history_length[impressions]
        if before_evaluation_start:
            times = self._history_times
            stop = np.minimum(stop, times.count(times["time"] < self.evaluation_start)[histories])
        limits = self.protocol.MAX_ITEM_LIST_LENGTH, self.protocol.target_history
        lengths = np.minimum(stop, np.where(self._from_source[impressions], *limits))
        return self._history_offsets[histories] + stop - lengths, lengths

    @property
    def evaluation_start(self) -> float:
        return float(self.manifest["evaluation_start_seconds"])

    @property
    def has_biased_negatives(self) -> bool:
        """Whether the target's negatives met conditions that its clicks did not have to meet."""
        manifest = self.manifest
        if manifest["format_version"] > 1 or manifest["settings"]["negative_pool"] == "recent":
            return False
        # Version 1 doesn't record whether negatives were sampled. If so, each click comes first.
        impressions = 1 + np.flatnonzero(~self._from_source[1:])
        is_click_first = self.candidates["clicked"][self.candidates.offsets[impressions]]
        return bool(len(impressions) and is_click_first.all())

    @cached_property
    def _history_times(self) -> Ragged:
        return self._read_history_column("timestamp_list", "time", float)

    def _select_shots(self) -> Tensor:
        """Return a mask of the target's clicks that `shots` and `trained_users` allow."""
        protocol, clicks = self.protocol, self.clicks
        mask = clicks["split"] == SPLITS.index(Split.TRAIN)
        if protocol.trained_users is not None:
            users = clicks["user_id"][mask].unique()
            raw_ids = self.users["raw_user_id"].to_numpy(dtype=object)[users.numpy()]
            order = np.argsort(hash_rows(protocol.seed, "trained users", raw_ids))
            mask &= torch.isin(clicks["user_id"], users[order[: protocol.trained_users]])
        return mask & (clicks["shot"] <= (torch.inf if protocol.shots == "all" else protocol.shots))

    def _read_history_column(self, column: str, name: str, dtype: type = int) -> Ragged:
        return parse_lists(self._read_table("history", **{column: str})[column], name, dtype)

    def _read_table(self, suffix: str, **types: type) -> pd.DataFrame:
        frame = read_table(get_atomic_path(self.directory, suffix), types)
        padding = pd.DataFrame({name: [dtype()] for name, dtype in types.items()})
        return pd.concat([padding, frame], ignore_index=True)

    def _load_histories(self, with_timestamps: bool) -> None:
        histories = self._read_history_column("item_id_list", "item")
        columns = {"item_id_list": histories["item"]}
        if with_timestamps:
            columns["timestamp_list"] = self._history_times["time"]
        self._history_offsets = histories.offsets
        self.history_columns = {
            name: torch.from_numpy(np.append(column, [0])) for name, column in columns.items()
        }

    def _load_impressions(self) -> None:
        table = self._read_table(
            "impression",
            raw_impression_id=str,
            impression_user_id=int,
            impression_timestamp=float,
            impression_split=str,
            impression_history_id=int,
            history_length=int,
            candidate_list=str,
            label_list=str,
        )
        clicked = parse_lists(table.pop("label_list"), "label")["label"] == 1
        self.candidates = parse_lists(table.pop("candidate_list"), "item").replace(clicked=clicked)
        self._history_id = table.pop("impression_history_id").to_numpy()
        self._history_length = table.pop("history_length").to_numpy()
        self._from_source = (table.pop("impression_split") == Split.SOURCE).to_numpy(dtype=bool)
        self.impressions = table

    def _load_clicks(self) -> None:
        integers = ["user_id", "item_id", "click_impression_id", "shot"]
        types: dict[str, type] = {**dict.fromkeys(integers, int), "timestamp": float, "split": str}
        clicks = read_table(get_atomic_path(self.directory, "inter"), types)
        clicks["impression_id"] = clicks.pop("click_impression_id")
        clicks["split"] = pd.Index([str(split) for split in SPLITS]).get_indexer(clicks["split"])
        self.clicks = {name: torch.tensor(clicks[name].to_numpy()) for name in clicks}
