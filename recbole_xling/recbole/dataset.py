"""A RecBole Dataset over a converted directory."""

from typing import Any, Self

import numpy as np
import torch
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

from recbole_xling.atomic.converted_data import ConvertedData
from recbole_xling.recbole.config import get_settings


class CrossDomainDataset(Dataset):
    """Its interactions are clicks. `build` returns the training, validation and test datasets.

    The files' ids already count from 1, so they are RecBole's internal ids unchanged.
    """

    inter_feat: Interaction

    def __init__(self, config: Any) -> None:
        self.settings = get_settings(config)
        super().__init__(config)

    def _from_scratch(self) -> None:
        self._get_preset()
        self._get_field_from_config()
        settings = self.settings
        self.data = ConvertedData(
            settings.converted_directory,
            settings,
            with_traffic=settings.live_signals,
            with_history_timestamps=settings.spec.needs_history_timestamps,
        )
        self._all_clicks = self.data.clicks
        self.inter_feat = Interaction(self.data.clicks)
        self._declare_fields()

    def build(self) -> list[Self]:
        datasets = []
        for data in self.data.split_clicks(
            self.settings.spec.is_trainable, self.settings.trains_on_source
        ):
            datasets.append(self.copy(Interaction(data.clicks)))
            datasets[-1].data = data
        return datasets

    def join(self, rows: Interaction) -> Interaction:
        """Add each row's timestamp and history: of its impression, or else of its user's last."""
        if "impression_id" in rows:
            impressions = rows["impression_id"].numpy()
        else:
            impressions = self.find_last_impressions(rows["user_id"].numpy())
        columns = {
            "timestamp": torch.from_numpy(self.data.get_impression_times(impressions.ravel())),
            **self.data.build_history_features(impressions.ravel()),
        }
        rows.update(
            Interaction(columns if impressions.ndim else {n: c[0] for n, c in columns.items()})
        )
        return rows

    def find_last_impressions(self, users: np.ndarray) -> np.ndarray:
        """Return each user's last impression in any split."""
        clicks, last = self._all_clicks, np.zeros(self.user_num, dtype=np.int64)
        np.maximum.at(last, clicks["user_id"].numpy(), clicks["impression_id"].numpy())
        return last[users]

    def _declare_fields(self) -> None:
        """Set the attributes that RecBole's own methods read."""
        self.user_feat: Any = None
        self.item_feat: Any = None
        self.feat_name_list = ["inter_feat"]
        tables = {"user_id": self.data.users, "item_id": self.data.items}
        for field in self.inter_feat:
            self.field2source[field] = FeatureSource.INTERACTION
            self.field2type[field] = FeatureType.TOKEN if field in tables else FeatureType.FLOAT
            self.field2seqlen[field] = 1
        for field, table in tables.items():
            tokens = ["[PAD]", *map(str, range(1, len(table)))]
            self.field2id_token[field] = np.array(tokens)
            self.field2token_id[field] = {token: id_ for id_, token in enumerate(tokens)}
