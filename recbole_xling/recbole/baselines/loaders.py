"""RecBole's own training batches, in an order and with negatives that suit the protocol."""

from collections.abc import Iterator
from math import ceil
from typing import Any, override

import numpy as np
import pandas as pd
import torch
from recbole.data.dataloader import UserDataLoader
from recbole.data.interaction import Interaction
from recbole.data.utils import get_dataloader
from recbole.sampler import Sampler

from recbole_xling.recbole.baselines.dataset import BaselineDataset
from recbole_xling.recbole.sampler import ImpressionSampler


class MixedSampler(Sampler):
    """A few-shot click's negatives come from its impression, a history's from unread articles."""

    def __init__(self, dataset: BaselineDataset) -> None:
        super().__init__("train", dataset)
        self.used_ids: Any = self.used_ids["train"]
        self.dataset = dataset
        self.logged = ImpressionSampler(dataset.data)
        shots = np.flatnonzero(dataset.examples.impressions)
        clicks = (dataset.inter_feat[field].numpy()[shots] for field in ("user_id", "item_id"))
        impressions = pd.Series(dataset.examples.impressions[shots], self._get_pair_keys(*clicks))
        self.impressions = impressions[~impressions.index.duplicated()]

    def sample_by_user_ids(self, users: np.ndarray, items: np.ndarray, num: int) -> torch.Tensor:
        negatives = super().sample_by_user_ids(users, items, num).view(num, -1)
        impressions = self.impressions.reindex(
            self._get_pair_keys(users, items), fill_value=0
        ).to_numpy()
        shots = np.flatnonzero(impressions)
        logged = self.logged.sample_by_key_ids(impressions[shots], num).numpy()
        negatives[:, shots] = torch.from_numpy(self.dataset.item_ids[logged].T)
        return negatives.flatten()

    def _get_pair_keys(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return users * self.item_num + items


class ExampleLoader:
    """An epoch has every few-shot click, and `history_examples` items from each history."""

    def __init__(self, config: Any, dataset: BaselineDataset) -> None:
        self.dataset = dataset
        self.sampler = MixedSampler(dataset)
        loader_class = get_dataloader(config, "train")
        self.by_user = loader_class is UserDataLoader
        self.recbole_loader = loader_class(config, dataset, self.sampler, shuffle=self.by_user)
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        random = self.sampler.logged.random = np.random.default_rng(
            [self.dataset.config["seed"], epoch]
        )
        self.examples = self._sample_examples(random)
        rows = np.arange(self.dataset.user_num) if self.by_user else self.examples
        rows = random.permutation(rows) if self.dataset.config["shuffle"] else rows
        # Even sizes, since batch normalisation fails on a last batch of one.
        steps = ceil(len(rows) / self.recbole_loader.step)
        self.batches = np.array_split(rows, steps) if steps else []

    def count_clicks(self) -> dict[str, int]:
        clicks = int(np.count_nonzero(self.dataset.examples.impressions))
        history_item_count = len(self.examples) - clicks
        return {"source_clicks": 0, "target_clicks": clicks, "history_reads": history_item_count}

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Interaction]:
        return map(self.recbole_loader.collate_fn, self.batches)

    def _sample_examples(self, random: np.random.Generator) -> np.ndarray:
        settings, examples = self.dataset.settings, self.dataset.examples
        shots, is_history_item = np.flatnonzero(examples.impressions), examples.impressions == 0
        if self.dataset.spec.reads_sequence:
            is_history_item &= examples.indices > 0  # A first item has no sequence before it.
        sampled = np.flatnonzero(is_history_item)
        if settings.history_examples != "all" and not self.by_user:
            sampled = random.permutation(sampled)
            rank = pd.Series(sampled).groupby(examples.users[sampled]).cumcount().to_numpy()
            sampled = sampled[rank < settings.history_examples]
        return np.concatenate([shots, sampled])


class CountingLoader(ExampleLoader):
    """Yields every example, with no article twice in a batch, for a model that counts per batch."""

    @override
    def set_epoch(self, epoch: int) -> None:
        items = pd.Series(self.dataset.examples.items)
        self.examples = np.arange(len(items))
        self.batches = list(items.groupby(items.groupby(items).cumcount()).indices.values())
