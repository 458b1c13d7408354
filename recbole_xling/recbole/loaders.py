"""Batches for RecBole's trainer: clicks to train on, and impressions to score."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import ceil
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_xling.atomic.converted_data import gather_histories
from recbole_xling.live.traffic import HOUR
from recbole_xling.recbole.dataset import CrossDomainDataset
from recbole_xling.recbole.sampler import ImpressionSampler
from recbole_xling.split.protocol import Split
from recbole_xling.utils import processes
from recbole_xling.utils.errors import UserError
from recbole_xling.utils.ragged import Ragged

USER_GROUP_SIZE = 16
CLICK_FIELDS = ("user_id", "item_id", "timestamp")


class TrainingLoader(Protocol):
    """What the trainer needs from a loader."""

    def set_epoch(self, epoch: int) -> None: ...

    def count_clicks(self) -> dict[str, int]: ...

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Interaction]: ...


class ClickLoader:
    """An epoch has every training click once, with the target's spread evenly over its steps.

    The data stays on the model's device, and only each epoch's order is transferred to it.
    """

    def __init__(
        self, config: Any, dataset: CrossDomainDataset, sampler: ImpressionSampler, shuffle: bool
    ) -> None:
        self.dataset = self._dataset = dataset  # RecBole's functions use both names.
        self.sampler, self.shuffle = sampler, shuffle
        data, self._batch_size = dataset.data, dataset.settings.train_batch_size
        self._protocol = data.protocol
        self.source = data.get_click_indices(Split.SOURCE)
        self.target = data.get_click_indices(Split.TRAIN)
        self._groups = data.clicks["impression_id"].numpy()
        starts, self._lengths = data.get_history_spans(self._groups)
        self._device = device = config["device"]
        self._clicks = dataset.inter_feat.to(device, [*CLICK_FIELDS, "impression_id"])
        self._spans = [torch.from_numpy(array).to(device) for array in (starts, self._lengths)]
        self._history_columns = {
            name: column.to(device) for name, column in data.history_columns.items()
        }

    def count_clicks(self) -> dict[str, int]:
        return {"source_clicks": len(self.source), "target_clicks": len(self.target)}

    def set_epoch(self, epoch: int) -> None:
        self.sampler.random = np.random.default_rng([self._protocol.seed, epoch])

    def __len__(self) -> int:
        return ceil((len(self.source) or len(self.target)) / self._batch_size)

    def __iter__(self) -> Iterator[Interaction]:
        if not len(self):
            return
        sources, targets = (
            np.array_split(self._order_clicks(clicks), len(self))
            for clicks in (self.source, self.target)
        )
        steps = list(map(np.concatenate, zip(sources, targets, strict=True)))
        if len(steps[-1]) < (process_count := processes.get_world_size()):
            raise UserError(
                f"The last batch has {len(steps[-1])} clicks, fewer than the {process_count} "
                f"processes. Increase train_batch_size ({self._batch_size}), or reduce torchrun's "
                "--nproc_per_node."
            )
        order = torch.from_numpy(np.concatenate(steps)).to(self._device)
        parts = order.split(list(map(len, steps)))
        for source, step, clicks in zip(sources, steps, parts, strict=True):
            yield self._build_batch(clicks, len(source), int(self._lengths[step].max(initial=1)))

    def _order_clicks(self, clicks: np.ndarray) -> np.ndarray:
        """An impression's clicks stay together, so that a step encodes their history once."""
        if not self.shuffle:
            return clicks
        groups, group_of_click = np.unique(self._groups[clicks], return_inverse=True)
        ranks = self.sampler.random.permutation(len(groups))
        return clicks[np.argsort(ranks[group_of_click], kind="stable")]

    def _build_batch(self, clicks: Tensor, source_count: int, width: int) -> Interaction:
        impressions = self._clicks["impression_id"][clicks]
        starts, lengths = (column[clicks] for column in self._spans)
        return Interaction(
            {
                **{name: self._clicks[name][clicks] for name in CLICK_FIELDS},
                "neg_item_id": self.sampler.sample_by_key_ids(
                    impressions, self._protocol.train_negatives
                ),
                "from_source": torch.arange(len(clicks), device=clicks.device) < source_count,
                **gather_histories(self._history_columns, starts, lengths, width),
            }
        )


class UserGroupLoader(ClickLoader):
    """Keeps up to USER_GROUP_SIZE of a user's clicks together, as they share most of a history."""

    def __init__(
        self, config: Any, dataset: CrossDomainDataset, sampler: ImpressionSampler, shuffle: bool
    ) -> None:
        super().__init__(config, dataset, sampler, shuffle)
        data = dataset.data
        users, items, times = (data.clicks[field].numpy() for field in CLICK_FIELDS)
        click_numbers = pd.Series(users).groupby(users).cumcount().to_numpy()
        self._groups = users * len(users) + click_numbers // USER_GROUP_SIZE
        conversion = data.manifest["settings"]
        if data.live and data.has_biased_negatives and conversion["negative_pool"] == "live":
            # All such negatives have recent clicks, so a model would learn to prefer having none.
            _, articles = data.live.find_target_articles(items[self.target])
            window = conversion["negative_window_hours"] * HOUR
            counts = data.live.target.counts(articles, times[self.target], window)
            self.target = self.target[counts.clicks > 0]


class ImpressionLoader:
    """Yields whole impressions. `query_index` is each candidate's row in the other columns."""

    is_sequential = False
    """Makes RecBole's `full_sort_scores` return one row per user, using `uid2history_item`."""

    def __init__(
        self, config: Any, dataset: CrossDomainDataset, sampler: None = None, shuffle: bool = False
    ) -> None:
        self.dataset, self.data = dataset, dataset.data
        self.impressions = self.data.clicks["impression_id"].unique().numpy()
        self.uid2history_item = ExcludedItems(dataset)

    @cached_property
    def candidates(self) -> Ragged:
        return self.data.candidates.take(self.impressions)

    @cached_property
    def local_partition(self) -> "ImpressionLoader":
        """The impressions that this process scores."""
        if processes.get_world_size() == 1:
            return self
        partition = ImpressionLoader(None, self.dataset)
        partition.impressions = self.impressions[processes.get_local_slice(len(self.impressions))]
        return partition

    def __len__(self) -> int:
        return ceil(len(self.impressions) / self.dataset.settings.eval_batch_size)

    def __iter__(self) -> Iterator[Interaction]:
        return map(self.build_batch, np.array_split(self.impressions, len(self)))

    def build_batch(self, impressions: np.ndarray) -> Interaction:
        candidates = self.data.candidates.take(impressions)
        return Interaction(
            {
                "item_id": torch.from_numpy(candidates["item"]).long(),
                "user_id": torch.from_numpy(self.data.get_impression_users(impressions)),
                "timestamp": torch.from_numpy(self.data.get_impression_times(impressions)),
                "query_index": torch.from_numpy(candidates.get_row_indices()),
                **self.data.build_history_features(impressions),
            }
        )

    @cached_property
    def items(self) -> Tensor:
        """The padding id 0, then every distinct item in these impressions and their histories."""
        entries = self.data.history_columns["item_id_list"].numpy()
        starts, lengths = self.data.get_history_spans(self.impressions)
        histories = Ragged([len(entries)], item=entries).take(
            np.zeros_like(starts), lengths, starts
        )
        is_used = np.arange(self.dataset.item_num) == 0
        is_used[self.candidates["item"]] = is_used[histories["item"]] = True
        return torch.from_numpy(np.flatnonzero(is_used))


class ExcludedItems:
    """What `full_sort_topk` excludes for each user: their history and the other domain's items."""

    def __init__(self, dataset: CrossDomainDataset) -> None:
        self.dataset = dataset

    def __getitem__(self, users: Sequence[int]) -> list[Tensor]:
        data, user_ids = self.dataset.data, np.array(users)
        foreign = {
            domain: torch.from_numpy(np.flatnonzero(~data.get_domain_mask(domain)))
            for domain in data.users["user_domain"].unique()
        }
        rows = zip(
            self.dataset.find_last_impressions(user_ids),
            data.users["user_domain"].iloc[user_ids],
            strict=True,
        )
        return [
            torch.cat([data.get_full_history(impression), foreign[domain]])
            for impression, domain in rows
        ]
