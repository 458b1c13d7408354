"""IGNiteR's layers: three views of an article at a timestamp, and a BiLSTM over the history."""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_packed_sequence

from recbole_xling.live.cascades import TIES
from recbole_xling.live.series import HOURS, RECENT_SIZE
from recbole_xling.models.components.convolution import ConvEncoder
from recbole_xling.models.components.layers import AdditiveAttention, ByteDropout, pack_histories
from recbole_xling.models.components.sparse import SparseTable
from recbole_xling.models.igniter import IGNiteRSettings
from recbole_xling.models.igniter.influence import UNKNOWN
from recbole_xling.models.inputs import Dimensions

FINE_TUNING_RATE = 0.01

ViewFeatures = dict[str, tuple[Tensor, ...]]
"""The input tensors of each view, with a row for each (user, item, timestamp) triple."""


class TitleView(ConvEncoder):
    @override
    def forward(self, titles: Tensor, rows: Tensor) -> Tensor:  # type: ignore[override]
        """Encode each distinct title once. `rows` has the title of each triple."""
        return functional.embedding(rows, super().forward(titles))


class DiffusionView(nn.Module):
    """An LSTM over the users in a user's view of the cascade, pooled by attention."""

    def __init__(self, node_count: int, settings: IGNiteRSettings) -> None:
        super().__init__()
        size = settings.view_size
        self.nodes = SparseTable(torch.zeros(node_count, settings.influence_size), FINE_TUNING_RATE)
        self.dropout = ByteDropout(settings.dropout_prob)
        self.lstm = nn.LSTM(settings.influence_size, size, batch_first=True)
        self.pool = AdditiveAttention(size, settings.attention_size)
        self.ties = _build_mlp(len(TIES), size) if settings.ties else None

    @override
    def forward(self, nodes: Tensor, ties: Tensor | None = None) -> Tensor:
        # Padding is on the right, so it reaches no state that is pooled.
        # CUDA's autocast would run it in float16, whose gradients underflow without loss scaling.
        with torch.autocast("cuda", enabled=False):
            states, _ = self.lstm(self.dropout(self.nodes(nodes)))
        pooled = self.pool.pool_padded(states, nodes != 0)
        return pooled if self.ties is None else pooled + self.ties(ties)


class ViewEncoder(nn.Module):
    """A news vector is the mean of its views, weighted by attention."""

    def __init__(self, views: dict[str, nn.Module], settings: IGNiteRSettings) -> None:
        super().__init__()
        self.views = nn.ModuleDict(views)
        self.fusion = AdditiveAttention(settings.view_size, settings.attention_size)

    @override
    def forward(self, features: ViewFeatures) -> Tensor:
        return self.fusion.pool_padded(*self._encode_views(features))

    def compute_attention(self, features: ViewFeatures) -> Tensor:
        """Return a column of weights for each of `views`."""
        return self.fusion.compute_weights(*self._encode_views(features))

    def _encode_views(self, features: ViewFeatures) -> tuple[Tensor, Tensor]:
        vectors = [view(*features[name]).float() for name, view in self.views.items()]
        stacked = torch.stack(vectors, dim=1)
        return stacked, stacked.new_ones(stacked.shape[:2], dtype=torch.bool)


class HistoryEncoder(nn.Module):
    """A BiLSTM over the history, pooled by attention, plus a vector that all users share."""

    def __init__(self, settings: IGNiteRSettings) -> None:
        super().__init__()
        size = settings.view_size
        self.lstm = nn.LSTM(size, size // 2, bidirectional=True)
        self.pool = AdditiveAttention(size, settings.attention_size)
        self.everyone = nn.Parameter(torch.randn(size) / size**0.5)

    @override
    def forward(self, item_vectors: Tensor, histories: Tensor) -> Tensor:
        packed, _ = self.lstm(pack_histories(item_vectors, histories))
        states, _ = pad_packed_sequence(packed, batch_first=True, total_length=histories.shape[1])
        return self.everyone + self.pool.pool_padded(states, histories != 0)


def build_views(settings: IGNiteRSettings, dimensions: Dimensions) -> dict[str, nn.Module]:
    """The diffusion view exists only if the training data had cascades."""
    size, ids = settings.view_size, dimensions.ids
    views: dict[str, nn.Module] = {}
    if "title" in settings.views:
        views["title"] = TitleView(dimensions, size, settings.attention_size, settings.dropout_prob)
    if "reposters" in ids:
        node_count = UNKNOWN + 1 + len(ids["reposters"]) + len(ids["initiators"])
        views["diffusion"] = DiffusionView(node_count, settings)
    if "adoption" in settings.views and settings.recent_adoption:
        views["adoption"] = _build_mlp(RECENT_SIZE, size)
    elif "adoption" in settings.views:
        views["adoption"] = nn.Sequential(nn.Linear(HOURS, size), nn.Tanh())
    return views


def _build_mlp(inputs: int, size: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, size), nn.GELU(), nn.Linear(size, size))
