"""The default network: centred sentence embeddings, and what NRMS learns to add to them."""

from math import exp, log
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from recbole_xling.models.base import RetrievalScorer
from recbole_xling.models.components.embeddings import Centring
from recbole_xling.models.components.priors import Correction, DomainWeights, select_domain
from recbole_xling.models.components.shapes import is_packing_device
from recbole_xling.models.inputs import Dimensions
from recbole_xling.models.queries import EncodedItems, QueryBatch
from recbole_xling.utils.hardware import has_bfloat16

RELATED_COSINE, SHARPNESS = 0.35, 7.0
UNRELATED = 1 / (1 + exp(SHARPNESS * RELATED_COSINE))
"""The relatedness of a history item at cosine 0."""
HISTORY_PSEUDOCOUNT = 5
"""Unrelated items added to every history, which shrink the score of a short one towards 0."""
QUERY_BLOCK_SIZE, VECTORS_PER_BLOCK = 256, 1500
"""This many vectors fit in a CPU's cache."""
MAX_EXACT_PAIRS = 300_000_000
"""Above this many pairs of a history item and an article, retrieval uses only principal axes."""
AXES, PCA_SAMPLE_SIZE = 127, 20_000


class CorrectedEncoder(nn.Module):
    """An item vector is two unit vectors: the corrected sentence embedding, then the embedding
    from the token encoder."""

    def __init__(
        self, token_encoder: nn.Module, dimensions: Dimensions, is_corrected: bool
    ) -> None:
        super().__init__()
        self.words, self.centring = token_encoder, Centring(dimensions)
        self.sizes = [dimensions.sentence_size, dimensions.embedding_size]
        self.correction = Correction(
            dimensions.embedding_size,
            dimensions.sentence_size,
            0.07 * is_corrected,
            learning_rate_multiplier=4,
        )

    @override
    def forward(self, tokens: Tensor, sentence_embeddings: Tensor) -> Tensor:
        token_embeddings = functional.normalize(self.words(tokens).float())
        corrected = self.centring(sentence_embeddings) + self.correction(token_embeddings)
        return torch.cat([functional.normalize(corrected), token_embeddings], dim=1)

    def compute_contrastive_loss(self, originals: Tensor, variants: Tensor, mask: Tensor) -> Tensor:
        """Each token-encoder embedding must identify its variant among all variants in the batch.

        Unlike a distance, this loss is not minimised by making all embeddings equal.
        """
        left, right = (vectors.split(self.sizes, dim=1)[1] for vectors in (originals, variants))
        logits = (10 * left @ right.T).masked_fill(~mask, -1e9)
        return -(logits.log_softmax(dim=1).diagonal() * mask).sum()


class MatchingScorer(nn.Module):
    """Scores the share of the history that is related to a candidate, plus its title's appeal."""

    def __init__(self, dimensions: Dimensions, has_appeal: bool) -> None:
        super().__init__()
        self.sentence_size = dimensions.sentence_size
        self.match = DomainWeights(
            torch.tensor([log(2)]), torch.tensor(0.35), learning_rate_multiplier=50
        )
        self.appeal = DomainWeights(
            torch.zeros(dimensions.sentence_size + dimensions.embedding_size),
            torch.tensor(0.12 * has_appeal),
            learning_rate_multiplier=10,
        )

    @override
    def forward(self, queries: QueryBatch, items: EncodedItems) -> Tensor:
        embeddings, appeal = items.get_or_compute("matching", self._prepare_items)
        candidates = items.candidates
        if queries.candidates_per_query:
            candidates = candidates.view_as(queries.candidate_matrix)
        share = compute_related_share(
            embeddings, items.histories, queries.query_indices, candidates
        )
        scores = self._get_match_weights() * share[:, None] + appeal.index_select(
            0, items.candidates
        )
        return select_domain(scores, queries.candidate_from_source)

    def build_retrieval_scorer(
        self, item_vectors: Tensor, histories: Tensor, pool_size: int
    ) -> RetrievalScorer:
        """Compare each distinct history item with an article once, for all queries that have it."""
        embeddings, lengths = item_vectors[:, : self.sentence_size], histories.count_nonzero(dim=1)
        history_items, rows = histories[histories != 0].unique(return_inverse=True)
        if len(history_items) * pool_size > MAX_EXACT_PAIRS:
            embeddings = _project_on_principal_axes(embeddings)
        # With one more column, the matrix product is already the argument of the sigmoid.
        scaled = SHARPNESS * functional.pad(
            embeddings[history_items], (0, 1), value=-RELATED_COSINE
        )
        starts, weight = lengths.cumsum(0) - lengths, select_domain(self._get_match_weights())

        def score_items(items: Tensor) -> Tensor:
            related = (scaled @ functional.pad(embeddings[items], (0, 1), value=1).T).sigmoid_()
            totals = functional.embedding_bag(rows, related, starts, mode="sum").to(
                item_vectors.dtype
            )
            shares = _compute_log_share(totals / UNRELATED, lengths[:, None])
            return weight * shares + select_domain(self.appeal(item_vectors[items]))

        return score_items

    def find_most_similar(self, queries: QueryBatch, items: EncodedItems) -> Tensor:
        """Return the index of each candidate's most similar history item, which adds most to it."""
        embeddings = items.vectors[:, : self.sentence_size]
        histories = items.histories[queries.query_indices]
        cosines = (embeddings[items.candidates] @ embeddings.T).gather(1, histories)
        return cosines.masked_fill(histories == 0, -torch.inf).argmax(dim=1)

    def _prepare_items(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        return vectors[:, : self.sentence_size].contiguous(), self.appeal(vectors)

    def _get_match_weights(self) -> Tensor:
        # A negative weight for the source would train the correction in the wrong direction.
        return self.match(self.match.start.new_ones(1, 1)).exp()


def compute_related_share(
    embeddings: Tensor, histories: Tensor, query_indices: Tensor, candidates: Tensor
) -> Tensor:
    """Return the log of the share of a user's history that relates to a candidate, minus that by
    chance.

    A history item counts by a sigmoid of its cosine. Unlike a mean, that lets one of several
    interests stand out. Unlike a maximum, it gives a near-duplicate no large advantage.
    """
    if candidates.dim() == 2:
        return _compute_shares(embeddings, histories, candidates).flatten()
    counts, lengths = (
        torch.bincount(query_indices, minlength=len(histories)),
        histories.count_nonzero(1),
    )
    starts = counts.cumsum(0) - counts
    shares = embeddings.new_zeros(len(candidates))
    # Queries with similar numbers of candidates and history items are batched, to limit padding.
    for block in counts.argsort(stable=True).split(QUERY_BLOCK_SIZE):
        block = block[lengths[block].argsort(stable=True)]
        columns = torch.arange(int(counts[block].max()), device=embeddings.device)
        mask = columns < counts[block, None]
        indices = (starts[block, None] + columns) * mask
        vector_count = len(block) * len(columns) + int(lengths[block].sum())
        blocks = (
            min(vector_count // VECTORS_PER_BLOCK + 1, len(block))
            if is_packing_device(embeddings)
            else 1
        )
        parts = (rows.tensor_split(blocks) for rows in (histories[block], candidates[indices]))
        block_shares = [
            _compute_shares(
                embeddings, history_items[:, history_items.any(dim=0)], candidate_vectors
            )
            for history_items, candidate_vectors in zip(*parts, strict=True)
        ]
        shares[indices[mask]] = torch.cat(block_shares)[mask]
    return shares


def _compute_shares(embeddings: Tensor, histories: Tensor, candidates: Tensor) -> Tensor:
    candidate_vectors, history_items = (
        functional.embedding(rows, embeddings) for rows in (candidates, histories)
    )
    related = (
        SHARPNESS * (candidate_vectors @ history_items.mT - RELATED_COSINE)
    ).sigmoid() / UNRELATED
    totals = (related * (histories[:, None] != 0)).sum(dim=-1)
    return _compute_log_share(totals, histories.count_nonzero(dim=1)[:, None])


def _compute_log_share(related: Tensor, history_items: Tensor) -> Tensor:
    return ((related + HISTORY_PSEUDOCOUNT) / (history_items + HISTORY_PSEUDOCOUNT)).log()


def _project_on_principal_axes(embeddings: Tensor) -> Tensor:
    sample = embeddings[:: len(embeddings) // PCA_SAMPLE_SIZE + 1]
    axes = torch.linalg.eigh(sample.T @ sample).eigenvectors[:, -AXES:]
    return (embeddings @ axes).to(torch.bfloat16 if has_bfloat16(axes.device) else axes.dtype)
