"""The XLingNRMS model."""

from pathlib import Path
from typing import Any, NamedTuple, Self, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from recbole_xling.atomic.converted_data import ConvertedData
from recbole_xling.models.base import DualEncoderModel, RetrievalScorer, compute_ranking_losses
from recbole_xling.models.components.convolution import CategoryEncoder
from recbole_xling.models.components.embeddings import compute_mean_direction
from recbole_xling.models.components.lstur import LSTURUserEncoder
from recbole_xling.models.components.nrms import NewsEncoder, UserEncoder
from recbole_xling.models.components.priors import GaussianPriorModule
from recbole_xling.models.components.shapes import deduplicate, deduplicate_items
from recbole_xling.models.components.transformer import TransformerEncoder
from recbole_xling.models.inputs import (
    Articles,
    Dimensions,
    ItemFeatures,
    TrainingOptions,
    find_rows,
    get_target_ids,
    index_ids,
)
from recbole_xling.models.queries import EncodedItems, QueryBatch
from recbole_xling.models.xlingnrms import SPEC, XLingNRMSSettings
from recbole_xling.models.xlingnrms.matching import CorrectedEncoder, MatchingScorer
from recbole_xling.models.xlingnrms.signals import SignalWeights
from recbole_xling.models.xlingnrms.variants import Variants
from recbole_xling.split.protocol import Split
from recbole_xling.utils import processes


class Losses(NamedTuple):
    """The weighted terms of equation 5, and the prior penalty. The trainer adds them up."""

    alignment: Tensor
    source: Tensor
    target: Tensor
    pull: Tensor


class XLingNRMS(DualEncoderModel):
    """One NRMS for both domains, trained with random masking and alignment.

    With `sentence_vectors`, a MatchingScorer replaces the paper's user encoder and dot product.
    """

    spec = SPEC
    settings: XLingNRMSSettings
    loss_names = Losses._fields
    news: nn.Module
    user: nn.Module

    def __init__(
        self,
        settings: XLingNRMSSettings,
        dimensions: Dimensions,
        transformer: TransformerEncoder | None = None,
    ) -> None:
        super().__init__(settings, dimensions)
        size, token_encoder = dimensions.embedding_size, transformer or self._build_token_encoder()
        if settings.sentence_vectors:
            self.news = CorrectedEncoder(token_encoder, dimensions, settings.correction)
        elif settings.user_encoder == "lstur":
            self.news, self.user = (
                token_encoder,
                LSTURUserEncoder(size, len(dimensions.ids["users"])),
            )
        else:
            self.news, self.user = token_encoder, UserEncoder(size, settings.attention_size)
        self.adoption = SignalWeights(settings.ignored_signals) if dimensions.live_signals else None
        self.matching = (
            MatchingScorer(dimensions, settings.appeal) if settings.sentence_vectors else None
        )
        self.has_unused_parameters = settings.uses_transformer  # such as BERT's pooler
        self._category_rows = index_ids(dimensions.ids.get("categories", []))

    @classmethod
    @override
    def from_data(
        cls, settings: XLingNRMSSettings, data: ConvertedData, options: TrainingOptions
    ) -> Self:
        ids: dict[str, Any] = {}
        if settings.uses_categories:
            ids["categories"] = data.list_labels("category", data.known_items)
        users = data.clicks["user_id"].unique()
        if settings.user_encoder == "lstur":
            rows = data.users.iloc[users.numpy()]
            ids["users"] = get_target_ids(rows["raw_user_id"], rows["user_domain"])
        dimensions = Dimensions.from_data(data, ids)
        if settings.uses_transformer:
            sizes = dimensions.embedding_size, settings.attention_size, settings.title_length
            transformer = TransformerEncoder.from_pretrained(
                settings.news_encoder, options.show_progress, *sizes
            )
            model = cls(settings, dimensions, transformer)
        else:
            model = cls(settings, dimensions)
        if "users" in ids:
            model.user_rows = torch.zeros(len(data.users), dtype=torch.long)
            model.user_rows[users] = torch.arange(1, len(users) + 1)
        model.initialize(data, options)
        return model

    @classmethod
    @override
    def from_directory(
        cls, settings: XLingNRMSSettings, dimensions: Dimensions, directory: Path
    ) -> Self:
        if not settings.uses_transformer:
            return cls(settings, dimensions)
        sizes = dimensions.embedding_size, settings.attention_size, settings.title_length
        return cls(settings, dimensions, TransformerEncoder.from_directory(directory, *sizes))

    @override
    def save_files(self, directory: Path) -> None:
        if isinstance(encoder := self.token_encoder, TransformerEncoder):
            encoder.save(directory)

    @override
    def initialize(self, data: ConvertedData, options: TrainingOptions) -> None:
        super().initialize(data, options)
        features = self.item_features
        translations = self._tokenize(data, "translation")
        self.variants = Variants(data, features.get_buffer("tokens"), translations, self.settings)
        del features.tokens  # `variants.documents` replaces them.
        if isinstance(self.news, CorrectedEncoder):
            # The encoder subtracts the target's mean, so the source's items are shifted to it.
            shift = self.news.centring.mean - data.compute_domain_mean_embedding("source")
            is_source = torch.from_numpy(data.get_domain_mask("source"))
            embeddings = features.get_buffer("sentence_embeddings").to(torch.float32, copy=True)
            features.sentence_embeddings = embeddings.addcmul_(is_source[:, None].float(), shift)
        self._options, self._click_count = options, len(data.clicks["item_id"])
        self._source_click_count = len(data.get_click_indices(Split.SOURCE))
        self.prior_modules = [
            part for part in self.modules() if isinstance(part, GaussianPriorModule)
        ]

    @property
    def token_encoder(self) -> nn.Module:
        return self.news.words if isinstance(self.news, CorrectedEncoder) else self.news

    @override
    def build_item_features(self, articles: Articles) -> ItemFeatures:
        features = {"tokens": self._tokenize(articles)}
        if self.settings.sentence_vectors:
            features["sentence_embeddings"] = articles.get_sentence_embeddings()
        return features

    @override
    def get_item_features(self, items: Tensor) -> ItemFeatures:
        """`items` may include translations, which share their original's sentence embedding."""
        features = self.item_features.select_rows(self.variants.item_of[items])
        return {"tokens": self.variants.documents[items], **features}

    @override
    def encode_items(self, features: ItemFeatures) -> Tensor:
        return self.news(**features) if self.matching else self.news(features["tokens"])

    @override
    def encode_users(self, queries: QueryBatch, item_vectors: Tensor, histories: Tensor) -> Tensor:
        if self.matching:  # Its scores use no user vector. The report plots this one.
            return compute_mean_direction(item_vectors, histories)
        if isinstance(self.user, LSTURUserEncoder):
            return self.user(item_vectors, histories, queries.user_rows)
        return self.user(item_vectors, histories)

    @override
    def score_candidates(self, queries: QueryBatch, items: EncodedItems) -> Tensor:
        scores = (
            self.matching(queries, items)
            if self.matching
            else super().score_candidates(queries, items)
        )
        return scores + self.adoption.score_signals(queries) if self.adoption else scores

    @override
    def build_retrieval_scorer(
        self, queries: QueryBatch, item_vectors: Tensor, pool: Tensor
    ) -> RetrievalScorer:
        if self.matching:
            score_content = self.matching.build_retrieval_scorer(
                item_vectors, queries.histories, len(pool)
            )
        else:
            score_content = super().build_retrieval_scorer(queries, item_vectors, pool)
        if not self.adoption:
            return score_content
        live_scores = item_vectors.new_zeros(len(item_vectors))
        live_scores[pool] = self.adoption.score_signals(queries.build_anonymous_query(pool))
        return lambda items: score_content(items).add_(live_scores[items])

    @override
    def explain_scores(self, queries: QueryBatch, items: EncodedItems) -> Tensor | None:
        if self.matching:
            return self.matching.find_most_similar(queries, items)
        return super().explain_scores(queries, items)

    @override
    def calculate_loss(self, queries: QueryBatch) -> Losses:
        """Return this batch's share of the sum in equation 5, divided by the batch size."""
        settings, width = self.settings, queries.candidate_matrix.shape[1]
        assert queries.from_source is not None
        documents = torch.cat([queries.candidate_matrix, queries.histories], dim=1)
        if settings.masking:
            documents = self._apply_masking(documents)
        if settings.source_titles != "original":
            documents = self._translate_source(documents)
        pairs, pair_weight = self._sample_alignment_pairs(queries.from_source)

        rows = processes.get_local_slice(len(queries))
        local, from_source = queries.select_queries(rows), queries.from_source[rows]
        vectors, (documents, pairs) = self._encode_documents(documents[rows], pairs)
        with torch.autocast(vectors.device.type, enabled=False):
            items = EncodedItems(vectors, documents[:, width:], documents[:, :width].flatten())
            ranking = compute_ranking_losses(self.score_candidates(local, items), local)
            ranking = ranking * processes.get_world_size()
            originals, variants = functional.embedding(pairs, vectors).unbind(dim=1)
            alignment = self.compute_alignment_loss(originals, variants, pairs[:, 1] != 0)
        penalty = sum(
            (part.compute_prior_penalty() for part in self.prior_modules), vectors.new_zeros(())
        )
        terms = (
            settings.alignment_weight * pair_weight * alignment,
            settings.source_weight * (ranking * from_source).sum(),
            (ranking * ~from_source).sum(),
            settings.pull_weight * penalty * len(queries) / self._click_count,
        )
        return Losses(*(term / self._options.train_batch_size for term in terms))

    def compute_alignment_loss(self, originals: Tensor, variants: Tensor, mask: Tensor) -> Tensor:
        """Return equation 4 for the pairs of item vectors that `mask` selects."""
        if isinstance(self.news, CorrectedEncoder):
            return self.news.compute_contrastive_loss(originals, variants, mask)
        return ((originals - variants).square().mean(dim=1) * mask).sum()

    @override
    def get_parameter_groups(self) -> list[dict[str, Any]]:
        encoder = self.token_encoder
        if isinstance(encoder, TransformerEncoder):
            pretrained = list(encoder.transformer.parameters())
            options = {"lr": self.settings.transformer_learning_rate}
        else:
            # Decay would erase the pretrained vectors of subwords that training never sees.
            pretrained, options = [encoder.get_parameter("tokens.weight")], {"weight_decay": 0.0}
        groups: list[dict[str, Any]] = [{"params": pretrained, **options}]
        for part in self.prior_modules:
            learning_rate = part.learning_rate_multiplier * self._options.learning_rate
            groups.append({"params": list(part.parameters()), "lr": learning_rate})
        grouped = {id(parameter) for group in groups for parameter in group["params"]}
        others = [parameter for parameter in self.parameters() if id(parameter) not in grouped]
        return [{"params": others}, *groups]

    def _build_token_encoder(self) -> nn.Module:
        settings = self.settings
        sizes = settings.attention_size, settings.dropout_prob
        if settings.uses_categories:
            category_count = len(self.dimensions.ids.get("categories", []))
            return CategoryEncoder(
                self.dimensions, category_count, settings.news_encoder == "lstur", *sizes
            )
        return NewsEncoder(self.dimensions, settings.n_heads, *sizes)

    def _tokenize(self, articles: Articles, column: str = "title") -> Tensor:
        """Return the token encoder's input for each article's `title` or `translation`."""
        if isinstance(encoder := self.token_encoder, TransformerEncoder):
            return encoder.tokenize(articles.table[column].tolist())
        tokens = articles.get_tokens(self.settings.title_length, column)
        if not self.settings.uses_categories:
            return tokens
        return torch.column_stack(
            [tokens, find_rows(self._category_rows, articles.table["category"])]
        )

    def _encode_documents(self, *documents: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return a vector for each distinct document, and the arguments as rows of those."""
        # Padding rows would cost a transformer too much.
        limit = None if self.settings.uses_transformer else len(self.variants.documents)
        distinct, rows = deduplicate_items(*documents, limit=limit)
        return self.encode_items(self.get_item_features(distinct)), rows

    def _translate_source(self, documents: Tensor) -> Tensor:
        """With `both`, a click and its history are translated together, with probability 0.5."""
        probability = 0.5 if self.settings.source_titles == "both" else 1.0
        is_translated = torch.rand(len(documents), 1, device=documents.device) < probability
        return torch.where(is_translated, self.variants.translate(documents), documents)

    def _apply_masking(self, documents: Tensor) -> Tensor:
        # One sample per article and step keeps the number of titles to encode unchanged.
        items, indices = deduplicate(documents, len(self.variants.translation))
        return self.variants.apply_masking(items)[indices]

    def _sample_alignment_pairs(self, from_source: Tensor) -> tuple[Tensor, float]:
        """Return pairs, and the weight at which an epoch of such samples adds up to equation 4."""
        article_count = len(self.variants.augmented)
        if not (self.settings.alignment_weight and article_count and self._source_click_count):
            return self.variants.augmented.new_empty(0, 2), 0.0
        pairs = self.variants.sample_alignment_pairs(from_source)
        return pairs, article_count / self._source_click_count
