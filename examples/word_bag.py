"""Two external models. Run them from this directory, as in --model=word_bag:WordBag."""

from pydantic import Field
from recbole.model.general_recommender import BPR
from torch import Tensor, nn
from torch.nn import functional

from recbole_xling.config.spec import ModelSpec, TitleSettings
from recbole_xling.models.base import DualEncoderModel
from recbole_xling.models.components.embeddings import TokenEmbedding
from recbole_xling.models.components.nrms import UserEncoder
from recbole_xling.models.inputs import Articles, Dimensions, ItemFeatures
from recbole_xling.models.queries import QueryBatch


class WordBagSettings(TitleSettings):
    word_dropout: float = Field(default=0.1, ge=0, lt=1)
    """Dropout on the token vectors."""


class WordBag(DualEncoderModel):
    """An article is the normalised sum of its token vectors. A user attends over their history."""

    spec = ModelSpec(settings_class=WordBagSettings, trains_on_source=True)

    def __init__(self, settings: WordBagSettings, dimensions: Dimensions) -> None:
        super().__init__(settings, dimensions)
        self.tokens = TokenEmbedding(dimensions)
        self.dropout = nn.Dropout(settings.word_dropout)
        self.user = UserEncoder(dimensions.embedding_size, attention_size=32)

    def build_item_features(self, articles: Articles) -> ItemFeatures:
        return {"tokens": articles.get_tokens(self.settings.title_length)}

    def encode_items(self, features: ItemFeatures) -> Tensor:
        return functional.normalize(self.dropout(self.tokens(features["tokens"])).sum(dim=1))

    def encode_users(self, queries: QueryBatch, item_vectors: Tensor, histories: Tensor) -> Tensor:
        return self.user(item_vectors, histories)


class RegularisedBPR(BPR):
    """RecBole's BPR with an L2 penalty on the user embeddings."""

    default_settings = {"user_penalty": 0.001}

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.user_penalty = config["user_penalty"]

    def calculate_loss(self, interaction):
        users = self.user_embedding(interaction[self.USER_ID])
        return super().calculate_loss(interaction) + self.user_penalty * users.square().mean()
