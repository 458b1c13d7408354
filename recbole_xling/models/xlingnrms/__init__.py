"""XLingNRMS: Guo et al., "Few-shot News Recommendation via Cross-lingual Transfer" (WWW 2023).

The paper's baselines, NAML and LSTUR are the same class with fixed settings.
"""

from dataclasses import replace
from typing import Annotated, Any, Literal, override

from pydantic import AfterValidator, Field, PositiveFloat

from recbole_xling.config.fields import LowerCase, NameOrPath, Names
from recbole_xling.config.settings import SharedSettings
from recbole_xling.config.spec import ModelSpec, TitleSettings
from recbole_xling.live.signals import SIGNALS
from recbole_xling.utils.errors import UserError, format_suggestion


def _validate_signals(names: list[str]) -> list[str]:
    for name in names:
        if name not in SIGNALS:
            raise ValueError(
                f"There is no signal '{name}'.{format_suggestion(name, SIGNALS)} The signals are "
                f"{', '.join(SIGNALS)}"
            )
    return sorted(names)


class XLingNRMSSettings(TitleSettings):
    source_titles: Annotated[Literal["original", "translated", "both"], LowerCase] = "original"
    """Train on the source's original titles, their translations, or both."""
    target_titles: Annotated[Literal["original", "translated"], LowerCase] = "original"
    """Read the target's original titles, or their translations into the source's language."""
    masking: bool = True
    """Randomly replace source articles by d' or d'' during training."""
    alignment_weight: float = Field(default=1, ge=0)
    """The paper's alpha: weight of the alignment loss."""
    source_weight: float = Field(default=0.2, ge=0)
    """The paper's beta: weight of the source's recommendation loss."""
    sentence_vectors: bool = True
    """Start from the sentence encoder's embeddings. False gives the paper's network."""
    correction: bool = True
    """Let the news encoder learn a correction to the sentence embeddings."""
    appeal: bool = True
    """Learn how many clicks a title attracts, regardless of the user."""
    pull_weight: float = Field(default=1, ge=0)
    """Weight of the prior penalty, which keeps our additions near their initial values."""
    ignored_signals: Annotated[Names, AfterValidator(_validate_signals)] = []
    """Live signals to leave out."""
    news_encoder: NameOrPath = "nrms"
    """nrms, naml, lstur, or a transformer on the hub or in a directory, to fine-tune."""
    user_encoder: Annotated[Literal["attention", "lstur"], LowerCase] = "attention"
    """Without sentence_vectors: attention, or lstur for a GRU that starts from the user's id."""
    n_heads: int = Field(default=20, ge=1)
    """Self-attention heads. Must divide embedding_size."""
    attention_size: int = Field(default=200, ge=1)
    """Hidden size of additive attention."""
    dropout_prob: float = Field(default=0.2, ge=0, le=0.99)
    """Dropout before and after self-attention, rounded to a multiple of 1/256."""
    transformer_learning_rate: PositiveFloat = 2e-5
    """Learning rate of the pretrained weights of a transformer news_encoder."""

    @property
    def uses_transformer(self) -> bool:
        return self.news_encoder not in ("nrms", "naml", "lstur")

    @property
    def uses_categories(self) -> bool:
        return self.news_encoder in ("naml", "lstur")

    @property
    @override
    def disables_source(self) -> bool:
        return not (self.source_weight or self.alignment_weight)

    @property
    @override
    def translates_target(self) -> bool:
        return self.target_titles == "translated"

    @property
    @override
    def unvalidated_epochs(self) -> int | None:
        return 1 if self.sentence_vectors else None

    @override
    def validate_shared(self, shared: SharedSettings) -> None:
        if self.news_encoder == "nrms" and shared.embedding_size % self.n_heads:
            raise UserError(
                f"n_heads ({self.n_heads}) must divide embedding_size ({shared.embedding_size})"
            )
        if self.user_encoder != "attention" and self.sentence_vectors:
            raise UserError("user_encoder needs sentence_vectors=False")


SPEC = ModelSpec(
    name="XLingNRMS",
    class_path=f"{__name__}.model:XLingNRMS",
    family="nrms",
    settings_class=XLingNRMSSettings,
    trains_on_source=True,
    supports_clickless_target=True,
    transfer_settings=("masking", "alignment_weight"),
    transfer_baseline="SourceTarget",
)


def _define_baseline(name: str, **changes: Any) -> ModelSpec:
    fixed_settings = {
        "sentence_vectors": False,
        "weight_averaging": False,
        "masking": False,
        "alignment_weight": 0,
        "source_titles": "original",
        "target_titles": "original",
    }
    unused_settings = {"correction", "appeal"}
    if "news_encoder" in changes:
        unused_settings |= {"n_heads", "transformer_learning_rate"}
    return replace(
        SPEC,
        name=name,
        variant_of=SPEC.name,
        fixed_settings=fixed_settings | changes,
        unused_settings=frozenset(unused_settings),
        trains_on_source="source_weight" not in changes,
        transfer_baseline=None,
    )


SPECS = [
    SPEC,
    _define_baseline("NRMS", source_weight=0),
    _define_baseline("SourceTarget"),
    _define_baseline("TranslationTarget", source_titles="translated"),
    _define_baseline("SourceTranslatedTarget", target_titles="translated"),
    _define_baseline("Bilingual", source_titles="both"),
    _define_baseline("NAML", source_weight=0, news_encoder="naml", user_encoder="attention"),
    _define_baseline("LSTUR", source_weight=0, news_encoder="lstur", user_encoder="lstur"),
]
