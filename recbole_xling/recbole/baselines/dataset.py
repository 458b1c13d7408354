"""The target's data in the fields that RecBole's models read."""

from typing import Any

import numpy as np
import torch
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

from recbole_xling.atomic.converted_data import ConvertedData
from recbole_xling.models.inputs import find_rows, index_ids
from recbole_xling.recbole.baselines.examples import Examples
from recbole_xling.registry.recbole_specs import BaselineSettings, RecBoleSpec
from recbole_xling.utils.ragged import Ragged

UNSEEN = 1
"""The id shared by all users, and by all articles, that the training data lacks."""
HISTORY_WORDS = 128
HISTORY_LABELS = {"category": "history_categories", "author": "history_authors"}


class BaselineDataset(Dataset):
    """Its ids cover the training data alone, so nothing is fitted on a later article.

    `user_ids`, `item_ids`, `titles` and `labels` are indexed by the converted directory's ids.
    """

    def __init__(
        self, config: Any, data: ConvertedData, examples: Examples, spec: RecBoleSpec, settings: Any
    ) -> None:
        self.data, self.examples, self.spec = data, examples, spec
        self.settings: BaselineSettings = settings
        super().__init__(config)

    def _from_scratch(self) -> None:
        self._get_preset()
        self._get_field_from_config()
        data, examples = self.data, self.examples
        candidates = data.candidates.take(examples.impressions)["item"]
        self.seen_items = np.union1d(examples.items, candidates)
        self.seen_users = np.unique(examples.users)
        self.item_ids = _build_id_map(self.seen_items, len(data.items), UNSEEN)
        self.user_ids = _build_id_map(self.seen_users, len(data.users), UNSEEN)
        self._declare_field("user_id", FeatureSource.USER_ID, UNSEEN + len(self.seen_users))
        self._declare_field("item_id", FeatureSource.ITEM_ID, UNSEEN + len(self.seen_items))
        self.inter_feat = _build_interaction(
            user_id=self.user_ids[examples.users],
            item_id=self.item_ids[examples.items],
            example=np.arange(len(examples.users)),
        )
        self.user_feat: Any = None
        self.item_feat: Any = None
        self.feat_name_list = ["inter_feat"]
        if self.spec.reads_history:
            self._add_content()

    def __getitem__(self, index: Any, join: bool = True) -> Interaction:
        batch = super().__getitem__(index, join)
        if not self.spec.reads_history:
            return batch
        # A masked-item model learns from the sequence alone, so the example must be in it.
        masks_items = self.config["transform"] == "mask_itemseq"
        histories = self.examples.get_histories(batch["example"].numpy(), masks_items)
        batch.update(self.build_history_features(histories))
        return batch

    def build_user_features(self, users: np.ndarray, histories: np.ndarray) -> Interaction:
        features = _build_interaction(user_id=self.user_ids[users])
        if self.spec.reads_history:
            features.update(self.build_history_features(histories))
        return features

    def build_item_features(self, items: np.ndarray) -> Interaction:
        """An unseen article has the shared id, but its own title, category and author."""
        if not self.spec.reads_history:
            return _build_interaction(item_id=self.item_ids[items])
        labels = {name: numbers[items] for name, numbers in self.labels.items()}
        return _build_interaction(item_id=self.item_ids[items], title=self.titles[items], **labels)

    def build_history_features(self, histories: np.ndarray) -> Interaction:
        width = self.data.protocol.MAX_ITEM_LIST_LENGTH
        ids = self.item_ids[histories]
        sequences = _get_last_nonzero(ids * (ids != UNSEEN), width)
        if self.spec.reads_context:
            words = self.titles[_get_last_nonzero(histories, HISTORY_WORDS // 4)].reshape(
                len(histories), -1
            )
            labels = {
                HISTORY_LABELS[name]: _get_last_nonzero(numbers[histories], width)
                for name, numbers in self.labels.items()
            }
            return _build_interaction(
                item_id_list=sequences,
                **labels,
                history_words=_get_last_nonzero(words, HISTORY_WORDS),
            )
        sequences[sequences[:, 0] == 0, 0] = (
            UNSEEN  # RecBole's models don't accept an empty sequence.
        )
        fields = _build_interaction(
            item_id_list=sequences, item_length=(sequences != 0).sum(axis=1)
        )
        if self.spec.needs_negative_histories:
            noise = torch.randint(UNSEEN, self.item_num, sequences.shape)
            fields["neg_item_id_list"] = noise * (fields["item_id_list"] != 0)
        return fields

    def _add_content(self) -> None:
        """Subwords, categories and authors that no training article has are left out."""
        tokens = self.data.get_tokens(self.settings.title_length).numpy()
        words = np.setdiff1d(tokens[self.seen_items], [0])
        self.titles = _build_id_map(words, tokens.max() + 1, 0)[tokens]
        labels = {name: self._encode_labels(name) for name in HISTORY_LABELS}
        self.labels = labels if labels["author"].any() else {"category": labels["category"]}

        self.item_feat = self.build_item_features(np.concatenate([[0, 0], self.seen_items]))
        self.item_feat["item_id"][UNSEEN] = UNSEEN
        self._declare_field("title", FeatureSource.ITEM, len(words), tokens.shape[1])
        for name, numbers in self.labels.items():
            self._declare_field(name, FeatureSource.ITEM, numbers.max())
        width = self.data.protocol.MAX_ITEM_LIST_LENGTH
        self._declare_field("item_id_list", FeatureSource.USER, self.item_num - 1, width)
        if self.spec.reads_context:
            for name, numbers in self.labels.items():
                self._declare_field(HISTORY_LABELS[name], FeatureSource.USER, numbers.max(), width)
            self._declare_field("history_words", FeatureSource.USER, len(words), HISTORY_WORDS)

    def _encode_labels(self, column: str) -> np.ndarray:
        labels = index_ids(self.data.list_labels(column, self.seen_items))
        return find_rows(labels, self.data.items[column]).numpy()

    def _declare_field(
        self, field: str, source: Any, last_id: int, length: int | None = None
    ) -> None:
        kind = FeatureType.TOKEN if length is None else FeatureType.TOKEN_SEQ
        self.set_field_property(field, kind, source, length or 1)
        self.field2id_token[field] = np.arange(last_id + 1).astype(str)


def _build_id_map(seen: np.ndarray, size: int, others: int) -> np.ndarray:
    """Return a lookup table that keeps 0, numbers `seen` from `others + 1`, and maps the rest to
    `others`.
    """
    table = np.full(size, others)
    table[0] = 0
    table[seen] = others + 1 + np.arange(len(seen))
    return table


def _get_last_nonzero(matrix: np.ndarray, width: int) -> np.ndarray:
    """Return the last `width` non-zero entries of each row, padded on the right."""
    rows = Ragged(np.count_nonzero(matrix, axis=1), entry=matrix[matrix != 0])
    start = np.maximum(rows.lengths - width, 0)
    return rows.get_window("entry", np.arange(len(rows)), start, rows.lengths, width)


def _build_interaction(**columns: np.ndarray) -> Interaction:
    return Interaction({name: torch.from_numpy(values).long() for name, values in columns.items()})
