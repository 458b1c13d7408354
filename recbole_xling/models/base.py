"""The base classes of news models. They are plain PyTorch modules that don't depend on RecBole."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from recbole_xling.atomic.converted_data import ConvertedData
from recbole_xling.config.spec import ModelSpec
from recbole_xling.models.components.embeddings import Centring, TokenEmbedding
from recbole_xling.models.components.shapes import deduplicate_items
from recbole_xling.models.inputs import (
    Articles,
    Dimensions,
    FeatureTable,
    ItemFeatures,
    TrainingOptions,
)
from recbole_xling.models.queries import EncodedItems, QueryBatch
from recbole_xling.utils import processes

ENCODING_BATCH_SIZE = 4096
PAIR_BATCH_SIZE = 4096
"""User-candidate pairs per dot product. More would not fit in a CPU's cache."""

type RetrievalScorer = Callable[[Tensor], Tensor]
"""Takes items, and returns a matrix of scores with a row for each query."""


class NewsModel(nn.Module):
    """A model that encodes each article once, and then scores candidates for queries.

    A subclass creates its layers in `__init__`, and implements `build_item_features`,
    `encode_items` and `score_candidates`. Training, evaluation and serving all call those three.
    If the score is a dot product of a user vector and an item vector, subclass DualEncoderModel.
    """

    spec: ClassVar[ModelSpec] = ModelSpec()
    loss_names: tuple[str, ...] = ("target",)
    """A name for each term that `calculate_loss` returns."""
    has_unused_parameters = False
    """Whether some parameters get no gradient in some steps, which torchrun has to know."""

    user_rows: Tensor | None
    """In training and evaluation: each user's row in the table `dimensions.ids["users"]`."""

    def __init__(self, settings: Any, dimensions: Dimensions) -> None:
        """`settings` is an instance of `spec.settings_class`."""
        super().__init__()
        self.settings, self.dimensions = settings, dimensions
        self.register_buffer("user_rows", None, persistent=False)

    @classmethod
    def from_data(cls, settings: Any, data: ConvertedData, options: TrainingOptions) -> Self:
        """Build the model for training. `data.clicks` has only the clicks that it may train on."""
        model = cls(settings, Dimensions.from_data(data))
        model.initialize(data, options)
        return model

    @classmethod
    def from_directory(cls, settings: Any, dimensions: Dimensions, directory: Path) -> Self:
        """Build the model for serving. The caller then loads its weights."""
        return cls(settings, dimensions)

    def initialize(self, data: ConvertedData, options: TrainingOptions) -> None:
        """Load the pretrained vectors, and build the state that only training needs."""
        for module in self.modules():
            if isinstance(module, TokenEmbedding):
                module.weight.data.copy_(torch.from_numpy(data.vectors["token_vectors"]))
            elif isinstance(module, Centring):
                module.mean.data.copy_(data.compute_domain_mean_embedding("target"))
        self.item_features = FeatureTable(self.build_item_features(data))

    @property
    def token_embeddings(self) -> list[TokenEmbedding]:
        return [module for module in self.modules() if isinstance(module, TokenEmbedding)]

    def export_weights(self) -> tuple[Dimensions, dict[str, Tensor]]:
        """Return the dimensions and the state dict that `model/` stores."""
        return self.dimensions, self.state_dict()

    def save_files(self, directory: Path) -> None:
        """Write any other files that `from_directory` needs."""

    def build_item_features(self, articles: Articles) -> ItemFeatures:
        """Return the tensors that `encode_items` reads, with a row for each article."""
        raise NotImplementedError

    def encode_items(self, features: ItemFeatures) -> Tensor:
        """Return a row for each item, with all that is independent of the user and the time."""
        raise NotImplementedError

    def score_candidates(self, queries: QueryBatch, items: EncodedItems) -> Tensor:
        """Return one score for each of `queries.candidates`."""
        raise NotImplementedError

    def build_retrieval_scorer(
        self, queries: QueryBatch, item_vectors: Tensor, pool: Tensor
    ) -> RetrievalScorer | None:
        """Return a fast, possibly approximate scorer that shortlists the items in `pool`.

        The queries share one timestamp, and `item_vectors` is indexed by item. With None,
        `score_candidates` scores the whole pool for every query.
        """
        return None

    @classmethod
    def matches_scoring(cls, method_name: str) -> bool:
        """Whether a method was written for the `score_candidates` that this class uses.

        If a subclass overrides only the score, inherited shortcuts no longer agree with it.
        """
        names = {"score_candidates", method_name}
        return method_name in next(vars(base) for base in cls.__mro__ if names & vars(base).keys())

    def explain_scores(self, queries: QueryBatch, items: EncodedItems) -> Tensor | None:
        """Return, for each candidate, the index of the history item whose removal lowers its
        score most. None means that the model has no explanation."""
        width = queries.histories.shape[1]
        columns = torch.arange(width, device=queries.histories.device)

        def remove_each_column(matrix: Tensor) -> Tensor:
            remaining = columns + (columns >= columns[:, None])
            return functional.pad(matrix, (0, 1))[:, remaining].flatten(0, 1)

        query_indices, order = (
            (queries.query_indices[:, None] * width + columns).flatten().sort(stable=True)
        )
        times = queries.history_timestamps
        ablated = queries.select_queries(
            torch.arange(len(queries) * width, device=columns.device) // width,
            histories=remove_each_column(queries.histories),
            history_timestamps=None if times is None else remove_each_column(times),
            candidates=queries.candidates[order // width],
            query_indices=query_indices,
        )
        ablated_items = replace(
            items,
            histories=remove_each_column(items.histories),
            candidates=items.candidates[order // width],
        )
        scores = self.score_candidates(ablated, ablated_items)[order.argsort()].view(-1, width)
        is_padding = queries.histories[queries.query_indices] == 0
        return scores.masked_fill(is_padding, torch.inf).argmin(dim=1)

    def get_trained_users(self) -> list[str]:
        """Return the raw ids of users who need an id in the traffic even without an event."""
        return []

    def calculate_loss(self, queries: QueryBatch) -> tuple[Tensor, ...]:
        """Return the softmax loss of each click against its negatives.

        Under torchrun, each process gets the whole batch and the gradients are averaged. So each
        computes its own slice of the batch, and weights it by the number of processes.
        """
        local = queries.select_queries(processes.get_local_slice(len(queries)))
        losses = compute_ranking_losses(
            self.score_candidates(local, self.encode_batch(local)), local
        )
        return (losses.sum() * processes.get_world_size() / len(queries),)

    def get_parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.parameters())}]

    def start_epoch(self, index: int) -> bool:
        """Prepare an epoch, and return whether early stopping may end training after it."""
        return True

    def summarise_test(self, batches: Iterable[tuple[QueryBatch, EncodedItems]]) -> dict[str, Any]:
        """Return extra entries for result.json. The lists `notes` and `warnings` are printed."""
        return {}

    def get_item_features(self, items: Tensor) -> ItemFeatures:
        """Return the features of items of the training data."""
        return self.item_features.select_rows(items)

    def encode_batch(self, queries: QueryBatch) -> EncodedItems:
        """Encode each distinct item of a batch of the training data once."""
        items, (histories, candidates) = deduplicate_items(queries.histories, queries.candidates)
        return EncodedItems(self.encode_items(self.get_item_features(items)), histories, candidates)

    @torch.no_grad()
    def encode_in_batches(
        self, items: Tensor, get_features: Callable[[Tensor], ItemFeatures]
    ) -> Tensor:
        """Call `encode_items` without gradients, on a bounded number of items at a time."""
        batches = items.split(ENCODING_BATCH_SIZE)
        return torch.cat([self.encode_items(get_features(batch)) for batch in batches])


class DualEncoderModel(NewsModel):
    """Scores a candidate by the dot product of its vector and the user's vector."""

    def encode_users(self, queries: QueryBatch, item_vectors: Tensor, histories: Tensor) -> Tensor:
        """Return a vector for each query. `histories` has rows of `item_vectors`, 0 for padding."""
        raise NotImplementedError

    @override
    def score_candidates(self, queries: QueryBatch, items: EncodedItems) -> Tensor:
        with torch.autocast(items.vectors.device.type, enabled=False):
            vectors = items.vectors.float()
            users = self.encode_users(queries, vectors, items.histories)
            return compute_dot_products(users, vectors, queries.query_indices, items.candidates)

    @override
    def build_retrieval_scorer(
        self, queries: QueryBatch, item_vectors: Tensor, pool: Tensor
    ) -> RetrievalScorer:
        users = self.encode_users(queries, item_vectors, queries.histories)
        return lambda items: users @ item_vectors[items].T


def compute_dot_products(
    users: Tensor, items: Tensor, user_rows: Tensor, item_rows: Tensor
) -> Tensor:
    """Return `users[user_rows[i]] . items[item_rows[i]]` for each i."""
    batches = zip(user_rows.split(PAIR_BATCH_SIZE), item_rows.split(PAIR_BATCH_SIZE), strict=True)
    return torch.cat(
        [
            torch.linalg.vecdot(users.index_select(0, left), items.index_select(0, right))
            for left, right in batches
        ]
    )


def compute_ranking_losses(scores: Tensor, queries: QueryBatch) -> Tensor:
    """Return each training query's softmax cross-entropy. Its first candidate is the click."""
    return -scores.view_as(queries.candidate_matrix).log_softmax(dim=1)[:, 0]
