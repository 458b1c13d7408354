"""Gives any NewsModel RecBole's model interface."""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import Any, Self

import torch
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.utils import InputType
from torch import Tensor

from recbole_xling.config.resolved import Settings
from recbole_xling.models.base import NewsModel
from recbole_xling.models.inputs import TrainingOptions
from recbole_xling.models.queries import EncodedItems, QueryBatch, flatten_candidates
from recbole_xling.recbole.config import ValidatedConfig
from recbole_xling.recbole.dataset import CrossDomainDataset
from recbole_xling.recbole.loaders import ImpressionLoader
from recbole_xling.recbole.prediction import BatchScorer, score_all_items, score_pairs
from recbole_xling.utils.errors import UserError

type BatchEncoder = Callable[[Interaction], tuple[QueryBatch, EncodedItems]]


class NewsModelAdapter(SequentialRecommender):
    """Converts RecBole's Interactions to QueryBatches. Build it on the training dataset."""

    input_type = InputType.PAIRWISE
    wraps_news_model = True

    def __init__(self, config: Any, dataset: CrossDomainDataset) -> None:
        super().__init__(config, dataset)
        self.data, settings = dataset.data, dataset.settings
        self.spec = settings.spec
        options = TrainingOptions(
            settings.seed, settings.train_batch_size, settings.learning_rate, settings.show_progress
        )
        model_class: type[NewsModel] = resolve_name(self.spec.class_path)
        self.model = model_class.from_data(settings.hyperparameters, self.data, options)
        self._catalogue_encoder: BatchEncoder | None = None
        self.model.register_load_state_dict_post_hook(self._clear_catalogue)

    def calculate_loss(self, interaction: Interaction) -> tuple[Tensor, ...]:
        return self.model.calculate_loss(self.build_queries(interaction))

    def predict(self, interaction: Interaction) -> Tensor:
        """Return the score of each row's `item_id` for the query in that row."""

        def score_batch(batch: Interaction) -> Tensor:
            queries = self.build_queries(batch.to(self.device))
            return self.model.score_candidates(queries, self.model.encode_batch(queries))

        return score_pairs(score_batch, interaction)

    @torch.no_grad()
    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        """Return each row's score for every item. Items are encoded once per call of `eval()`."""
        items = torch.arange(self.n_items)
        if self._catalogue_encoder is None or self.training:
            self._catalogue_encoder = self._build_encoder(items)
        if not self.spec.ranks_source_items:
            items = items[self.data.get_domain_mask("target")]
        return score_all_items(
            self._compose_scorer(self._catalogue_encoder), interaction, items, self.n_items
        )

    def build_scorer(self, loader: ImpressionLoader) -> BatchScorer:
        """Encode each of the loader's items once, and return a function that scores its batches."""
        return self._compose_scorer(self._build_encoder(loader.items))

    @torch.no_grad()
    def summarise_test(self, loader: ImpressionLoader) -> dict[str, Any]:
        def iterate_batches() -> Any:  # Nothing is encoded unless the model iterates.
            yield from map(self._build_encoder(loader.items), loader)

        return self.eval().model.summarise_test(iterate_batches())

    def build_queries(self, batch: Interaction) -> QueryBatch:
        """Convert a training batch, which has `neg_item_id`, or a batch with `query_index`."""
        if self.data.live and not ("user_id" in batch and "timestamp" in batch):
            raise UserError(f"{self.spec.name} counts traffic, so it needs user_id and timestamp.")
        if "query_index" in batch:
            candidates = {"candidates": batch["item_id"], "query_indices": batch["query_index"]}
        else:
            candidates = flatten_candidates(
                torch.column_stack([batch["item_id"], batch["neg_item_id"]])
            )
        columns = batch.interaction
        zeros = batch["item_id"].new_zeros(len(columns.get("item_id_list", columns.get("user_id"))))
        users, user_rows = columns.get("user_id", zeros), self.model.user_rows
        return QueryBatch(
            histories=columns.get("item_id_list", zeros[:, None]),
            users=users,
            user_rows=zeros if user_rows is None else user_rows[users],
            timestamps=columns.get("timestamp", zeros),
            history_timestamps=columns.get("timestamp_list"),
            from_source=columns.get("from_source"),
            live=self.data.live,
            **candidates,
        )

    def train(self, mode: bool = True) -> Self:
        self._clear_catalogue()
        return super().train(mode)

    def _clear_catalogue(self, *_: Any) -> None:
        self._catalogue_encoder = None

    def _build_encoder(self, items: Tensor) -> BatchEncoder:
        items = items.to(self.device)
        vectors = self.model.encode_in_batches(items, self.model.get_item_features)
        rows = torch.zeros(self.n_items, dtype=torch.long, device=self.device)
        rows[items] = torch.arange(len(items), device=self.device)
        shared_cache: dict[str, Any] = {}

        def encode_batch(batch: Interaction) -> tuple[QueryBatch, EncodedItems]:
            queries = self.build_queries(batch.to(self.device))
            return queries, EncodedItems(
                vectors, rows[queries.histories], rows[queries.candidates], shared_cache
            )

        return encode_batch

    def _compose_scorer(self, encode_batch: BatchEncoder) -> BatchScorer:
        return lambda batch: self.model.score_candidates(*encode_batch(batch))


@cache
def get_adapter_class(model_name: str) -> type[NewsModelAdapter]:
    """RecBole takes a model's name from the name of its class."""
    return type(model_name, (NewsModelAdapter,), {})


def build_config(settings: Settings) -> ValidatedConfig:
    return ValidatedConfig(settings, get_adapter_class(settings.spec.name), settings.dump_values())
