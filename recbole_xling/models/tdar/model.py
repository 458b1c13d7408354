"""The TDAR model."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from recbole_xling.atomic.converted_data import ConvertedData
from recbole_xling.models.base import DualEncoderModel
from recbole_xling.models.components.embeddings import TokenEmbedding
from recbole_xling.models.components.shapes import deduplicate_items
from recbole_xling.models.inputs import (
    Articles,
    Dimensions,
    ItemFeatures,
    TrainingOptions,
    find_rows,
    get_target_ids,
    index_ids,
)
from recbole_xling.models.queries import QueryBatch
from recbole_xling.models.tdar import SPEC, TDARSettings
from recbole_xling.utils import processes

FACTOR_COUNT = 128
CLASSIFIER_LAYERS = (64, 64, 64, 64)
TEXT_STAGE, SOURCE_STAGE, ADAPTATION_STAGE = range(3)


class WordAttention(nn.Module):
    """Pools frozen token vectors with two attention queries: one for items and one for users.

    The output is the item's features, then its contribution to a user's features, which is the
    weighted sum of its token vectors and the total of those weights.
    """

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        self.tokens = TokenEmbedding(dimensions, freeze=True)
        self.queries = nn.Parameter(torch.zeros(dimensions.embedding_size, 2))

    @override
    def forward(self, titles: Tensor) -> Tensor:
        mask = titles != 0
        tokens, rows = titles[mask].unique(return_inverse=True)
        vectors = self.tokens(tokens)
        lengths = mask.sum(dim=1)
        with_totals = functional.pad(vectors, (0, 1), value=1.0)
        item_sums, user_sums = (
            functional.embedding_bag(
                rows,
                with_totals,
                lengths.cumsum(0) - lengths,
                mode="sum",
                per_sample_weights=weights,
            )
            for weights in (vectors @ self.queries).clamp(-20, 20).exp().index_select(0, rows).T
        )
        return torch.cat([_compute_weighted_mean(item_sums), user_sums], dim=1)


class UserTextEncoder(nn.Module):
    """Attention over all tokens of a history, from the output of WordAttention."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.log_scale = nn.Parameter(torch.zeros(()))

    @override
    def forward(self, item_vectors: Tensor, histories: Tensor) -> Tensor:
        user_sums = item_vectors[:, self.size : 2 * self.size + 1]
        total = functional.embedding_bag(histories, user_sums, mode="sum")
        return _compute_weighted_mean(total) * self.log_scale.exp() / self.size**0.5


class Losses(NamedTuple):
    source: Tensor
    target: Tensor
    domain: Tensor


class DomainBatch(NamedTuple):
    """One domain's rows of a training batch. Column 0 of `items` is the click."""

    users: Tensor
    items: Tensor
    user_text: Tensor
    item_text: Tensor
    click_count: float
    """The domain's number of rows in the batch, divided by the number of processes."""

    def compute_text_scores(self) -> Tensor:
        return torch.linalg.vecdot(self.user_text[:, None], self.item_text)

    def compute_click_loss(self, logits: Tensor) -> Tensor:
        """Return the mean binary cross-entropy per row. Only column 0 is a positive."""
        signed = torch.cat([-logits[:, :1], logits[:, 1:]], dim=1)
        return functional.softplus(signed).sum() / self.click_count


class TDAR(DualEncoderModel):
    """Fits text features, then the source's id factors, and then adapts the two domains.

    A score is a text term plus an id term, which is zero for a new user or article.
    """

    spec = SPEC
    settings: TDARSettings
    loss_names = Losses._fields
    has_unused_parameters = True
    source_network: nn.ModuleDict

    def __init__(self, settings: TDARSettings, dimensions: Dimensions) -> None:
        super().__init__(settings, dimensions)
        self.news, self.user = WordAttention(dimensions), UserTextEncoder(dimensions.embedding_size)
        # A checkpoint's optimiser state depends on this position among the parameters.
        self.register_module("source_network", None)
        self.user_factors = nn.Embedding(len(dimensions.ids["users"]) + 1, FACTOR_COUNT)
        self.item_factors = nn.Embedding(len(dimensions.ids["items"]) + 1, FACTOR_COUNT)
        self._item_rows = index_ids(dimensions.ids["items"])
        self.stage = TEXT_STAGE

    @classmethod
    @override
    def from_data(
        cls, settings: TDARSettings, data: ConvertedData, options: TrainingOptions
    ) -> Self:
        ids = {
            "users": get_target_ids(data.users["raw_user_id"], data.users["user_domain"])[1:],
            "items": get_target_ids(data.items["raw_item_id"], data.items["item_domain"])[1:],
        }
        model = cls(settings, Dimensions.from_data(data, ids))
        model.initialize(data, options)
        return model

    @override
    def initialize(self, data: ConvertedData, options: TrainingOptions) -> None:
        size = self.dimensions.embedding_size
        self.source_network = nn.ModuleDict(
            {"news": WordAttention(self.dimensions), "user": UserTextEncoder(size)}
        )
        self.user_classifier = _build_classifier(FACTOR_COUNT + size)
        self.item_classifier = _build_classifier(FACTOR_COUNT + size)
        super().initialize(data, options)
        # In training, every user and item of both domains has a row.
        self.user_rows = torch.arange(len(data.users))
        self.item_features.factor_rows = torch.arange(len(data.items))
        # Users and items without a training click start at zero, and the target's stay there.
        with torch.no_grad():
            for table, field in ((self.user_factors, "user_id"), (self.item_factors, "item_id")):
                ids = data.clicks[field].unique()
                table.weight.zero_()[ids] = torch.randn(len(ids), FACTOR_COUNT) * 0.01

    @override
    def export_weights(self) -> tuple[Dimensions, dict[str, Tensor]]:
        """Keep the target's text encoders, and the target's factors that are not zero."""
        weights = {
            name: tensor
            for name, tensor in self.state_dict().items()
            if name.startswith(("news.", "user."))
        }
        ids = {}
        for kind, name in (("users", "user_factors.weight"), ("items", "item_factors.weight")):
            factors, raw_ids = self.get_parameter(name).detach(), self.dimensions.ids[kind]
            rows = [
                row
                for row in factors.any(dim=1).nonzero().flatten().tolist()
                if row and raw_ids[row - 1]
            ]
            weights[name], ids[kind] = factors[[0, *rows]], [raw_ids[row - 1] for row in rows]
        return replace(self.dimensions, ids=ids), weights

    @override
    def build_item_features(self, articles: Articles) -> ItemFeatures:
        return {
            "tokens": articles.get_tokens(self.settings.title_length),
            "factor_rows": find_rows(self._item_rows, articles.table["article_id"]),
        }

    @override
    def encode_items(self, features: ItemFeatures) -> Tensor:
        text, factors = self.news(features["tokens"]), self.item_factors(features["factor_rows"])
        return torch.cat([text, factors], dim=1)

    @override
    def encode_users(self, queries: QueryBatch, item_vectors: Tensor, histories: Tensor) -> Tensor:
        # The zeros align with the part of an item vector that only UserTextEncoder reads.
        text = functional.pad(self.user(item_vectors, histories), (0, self.user.size + 1))
        return torch.cat([text, self.user_factors(queries.user_rows)], dim=1)

    @override
    def start_epoch(self, index: int) -> bool:
        self.stage = min(index // self.settings.pretrain_epochs, ADAPTATION_STAGE)
        return self.stage == ADAPTATION_STAGE

    @override
    def calculate_loss(self, queries: QueryBatch) -> Losses:
        from_source = queries.from_source
        assert from_source is not None
        with torch.set_grad_enabled(self.stage == TEXT_STAGE):
            source = self._encode_domain(queries, from_source, *self.source_network.values())
            target = self._encode_domain(queries, ~from_source, self.news, self.user)
        zero = torch.zeros((), device=from_source.device)
        if self.stage == TEXT_STAGE:
            source_loss, target_loss = (
                batch.compute_click_loss(batch.compute_text_scores()) for batch in (source, target)
            )
            return Losses(source_loss, target_loss, zero)
        source_loss = source.compute_click_loss(self._compute_logits(source))
        if self.stage == SOURCE_STAGE:
            return Losses(source_loss, zero, zero)
        positives_loss = target.compute_click_loss(self._compute_logits(target)[:, :1])
        return Losses(source_loss, positives_loss, self._compute_domain_loss(source, target))

    def _compute_logits(self, batch: DomainBatch) -> Tensor:
        text_scores = batch.compute_text_scores()
        users, items = self.user_factors(batch.users[:, None]), self.item_factors(batch.items)
        return text_scores + torch.linalg.vecdot(users, items)

    def _encode_domain(
        self, queries: QueryBatch, mask: Tensor, news: nn.Module, user: nn.Module
    ) -> DomainBatch:
        rows = mask.nonzero().flatten()
        click_count = max(len(rows), 1) / processes.get_world_size()
        local = queries.select_queries(rows[processes.get_local_slice(len(rows))])
        items, (candidates, histories) = deduplicate_items(local.candidate_matrix, local.histories)
        vectors = news(self.get_item_features(items)["tokens"])
        user_text = user(vectors, histories)
        item_text = functional.embedding(candidates, vectors[:, : self.user.size])
        return DomainBatch(
            local.user_rows, local.candidate_matrix, user_text, item_text, click_count
        )

    def _compute_domain_loss(self, source: DomainBatch, target: DomainBatch) -> Tensor:
        """The classifiers minimise this loss, and the factors maximise it."""
        terms = []
        for sign, batch in ((1, source), (-1, target)):
            inputs = (
                (self.user_classifier, self.user_factors(batch.users), batch.user_text),
                (self.item_classifier, self.item_factors(batch.items[:, 0]), batch.item_text[:, 0]),
            )
            for classifier, factors, text in inputs:
                reversed_gradient = 2 * factors.detach() - factors
                logits = classifier(torch.cat([reversed_gradient, text], dim=1))
                terms.append(batch.compute_click_loss(sign * logits))
        return torch.stack(terms).sum()


def _compute_weighted_mean(sums: Tensor) -> Tensor:
    """The last column is the total weight."""
    return sums[:, :-1] / sums[:, -1:].clamp(min=1e-12)


def _build_classifier(size: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((size, *CLASSIFIER_LAYERS)):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(CLASSIFIER_LAYERS[-1], 1))
