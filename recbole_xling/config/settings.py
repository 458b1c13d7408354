"""The settings that all models share, in sections by concern.

A component takes the section that it needs. A model's own settings are in its package.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from recbole_xling.config.fields import (
    CountOrAll,
    ExpandedPath,
    Language,
    LowerCase,
    NameOrPath,
    NoneAsText,
    Paths,
    PositiveOrAll,
    StrictModel,
    Timestamp,
)
from recbole_xling.config.parsing import (
    DEFAULT_MAX_DAILY_CLICKS,
    ColumnNames,
    DateOrder,
    Encoding,
    ParserOptions,
)

Format = Literal["mind", "adressa", "ebnerd", "twitter", "weibo", "table"]
FORMAT_LANGUAGES = {"mind": "en", "adressa": "no", "ebnerd": "da", "twitter": "en", "weibo": "zh"}
DEFAULT_TARGET_USERS = 200
DEFAULT_MODEL = "XLingNRMS"


class GradientClipping(StrictModel):
    max_norm: PositiveFloat
    norm_type: PositiveFloat = 2


class InputSettings(StrictModel):
    """Which logs to read, and how to parse them."""

    source_format: Annotated[Literal[Format, "none"], LowerCase, NoneAsText] = "none"
    """Format of the large site's log, as for the target, or none to use the target alone."""
    source_path: Paths = []
    """The source's directory, or its archives as the provider ships them."""
    source_language: Language | None = None
    """ISO code of the source's language. Unset: that of the format's data set."""
    target_format: Annotated[Format | None, LowerCase] = None
    """Format of the small site's log: mind, adressa, ebnerd, twitter, weibo or table."""
    target_path: Paths = []
    """The target's directory, or its archives as the provider ships them."""
    target_language: Language | None = None
    """ISO code of the target's language. Unset: that of the format's data set."""
    target_columns: ColumnNames = {}
    """A table's own names for our columns, as in {title: Headline, articles.article_id: id}."""
    target_encoding: Encoding | None = None
    """Encoding of the target's text files, such as cp1252. Unset: UTF-8, or GB18030 for Weibo."""
    target_date_order: DateOrder | None = None
    """How a table's 01/02/2024 is meant: day_first or month_first."""
    source_columns: ColumnNames = {}
    """As target_columns, for the source."""
    source_encoding: Encoding | None = None
    """As target_encoding, for the source."""
    source_date_order: DateOrder | None = None
    """As target_date_order, for the source."""
    max_daily_clicks: PositiveOrAll = DEFAULT_MAX_DAILY_CLICKS
    """Exclude users who click more articles in a day, or over half as many in an hour. Or all."""
    live_signals: bool = False
    """Also use the sites' earlier traffic. That is more than the few-shot budget."""

    @model_validator(mode="after")
    def _validate_formats(self) -> Self:
        if self.source_path and "source_format" not in self.model_fields_set:
            raise ValueError("source_path needs a source_format")
        for domain, format_name in (("source", self.source_format), ("target", self.target_format)):
            if getattr(self, f"{domain}_columns") and format_name not in ("table", "none", None):
                raise ValueError(f"{domain}_columns is for tables, not for {format_name}")
        return self

    @property
    def task(self) -> str:
        return f"{self.source_format}2{self.target_format}"

    @property
    def languages(self) -> tuple[str | None, str | None]:
        """The source's and the target's language."""
        return (
            self.source_language or FORMAT_LANGUAGES.get(self.source_format),
            self.target_language or FORMAT_LANGUAGES.get(self.target_format or ""),
        )

    def get_parser_options(self, domain: str) -> ParserOptions:
        keys = ("columns", "encoding", "date_order")
        columns, encoding, date_order = (getattr(self, f"{domain}_{key}") for key in keys)
        return ParserOptions(domain, columns, encoding, date_order, self.max_daily_clicks)


class SplitSettings(StrictModel):
    """How a log is divided into training, validation and test impressions."""

    seed: int = Field(default=2020, ge=0, lt=2**32)
    """Fixes the source's users, the shots, sampled negatives and training."""
    split_seed: int = Field(default=2020, ge=0, lt=2**32)
    """Fixes which of the target's users train, which validate and which test."""
    source_users: PositiveOrAll = 10_000
    """Number of source users to sample, or all."""
    target_users: CountOrAll | None = None
    """Number of target users to train on, or all. Unset: 200, or all with shots: all."""
    evaluate_from: Timestamp | None = None
    """Start of the evaluation period, if the provider has no split. Unset: the last 15%."""
    train_from: Timestamp | None = None
    """Target clicks before this time are history only."""
    source_from: Timestamp | None = None
    """Source clicks before this time are history only."""
    source_until: Timestamp | None = None
    """Source clicks from this time on are left out."""
    min_history: int = Field(default=0, ge=0)
    """Target clicks with fewer history items than this are used as history only."""
    negative_pool: Annotated[Literal["live", "recent", "catalogue"], LowerCase] = "live"
    """The pool of negatives for a log without impressions: live, recent or catalogue."""
    negative_window_hours: float = Field(default=24, ge=0.01)
    """Maximum time since a live negative was clicked, or since a recent one was published."""
    sampled_negatives: int = Field(default=20, ge=1, le=1000)
    """Negatives per click in a log without impressions."""


class TextSettings(StrictModel):
    """How titles are translated and embedded."""

    translator: Annotated[str, NoneAsText] = "auto"
    """Produces d'': auto, a hub model or its directory, file:PATH, words:PATH or none."""
    reverse_translator: Annotated[str, NoneAsText] = "auto"
    """The same for target_titles: translated. With auto, translator is used in reverse."""
    sentence_encoder: NameOrPath = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"
    """Multilingual sentence-transformers model, or its directory. It embeds titles and subwords."""
    similarity_threshold: float = Field(default=0.6, ge=-1, le=1)
    """Minimum cosine at which a target article counts as d'."""
    top_k: int = Field(default=1, ge=0, le=100)
    """Maximum number of target articles that count as d' for one source article. 0 disables d'."""
    embedding_size: int = Field(default=300, ge=1)
    """Size of token vectors and of NRMS's news and user vectors."""


class ConversionSettings(TextSettings, SplitSettings, InputSettings):
    """Every setting that the converted directory depends on."""


class ProtocolSettings(SplitSettings):
    """The split, and how much of it a model may see."""

    shots: CountOrAll = 4
    """Clicks per target training user: 0, 2, 4... or all."""
    trained_users: int | None = Field(default=None, ge=0)
    """Train on only this many of the target_users, and evaluate the same impressions."""
    target_history: int = Field(default=50, ge=1, le=10_000)
    """Maximum number of history items that the model sees of a target user."""
    MAX_ITEM_LIST_LENGTH: int = Field(default=50, ge=1, le=10_000)
    """Maximum number of history items that the model sees of a source user."""
    train_negatives: int = Field(default=4, ge=1, le=1000)
    """Negatives that each training click is ranked against."""

    @model_validator(mode="after")
    def _validate_user_counts(self) -> Self:
        if self.target_users == "all" and self.shots != "all":
            raise ValueError("target_users: all leaves no user to evaluate without shots: all")
        if self.training_users != "all" and (self.trained_users or 0) > self.training_users:
            raise ValueError(f"trained_users can't exceed target_users ({self.training_users})")
        return self

    @property
    def training_users(self) -> int | Literal["all"]:
        """`target_users`, with its default resolved."""
        if self.target_users is not None:
            return self.target_users
        return "all" if self.shots == "all" else DEFAULT_TARGET_USERS


class TrainerSettings(StrictModel):
    """RecBole's keys for its trainer."""

    epochs: int = Field(default=20, ge=0)
    """Maximum number of passes over the training clicks."""
    train_batch_size: int = Field(default=80, ge=1)
    """Source clicks per step, or target clicks when there is no source."""
    eval_batch_size: int = Field(default=1024, ge=1)
    """Impressions per evaluation batch."""
    learner: Annotated[Literal["adam", "adamw", "sgd", "adagrad", "rmsprop"], LowerCase] = "adam"
    """Optimiser: adam, adamw, sgd, adagrad or rmsprop."""
    learning_rate: PositiveFloat = 1e-3
    """The optimiser's learning rate."""
    weight_decay: float = Field(default=0, ge=0)
    """Weight decay on everything but the token vectors."""
    clip_grad_norm: GradientClipping | None = None
    """Gradient clipping, as in {max_norm: 5}."""
    shuffle: bool = True
    """Shuffle the training impressions each epoch."""
    eval_step: int = Field(default=1, ge=1)
    """Epochs between validations, and between checkpoints. The last epoch always has both."""
    stopping_step: int = Field(default=3, ge=0)
    """Stop after more than this many consecutive validations without improvement."""
    valid_metric: Annotated[Literal["auc", "mrr", "ndcg@5", "ndcg@10"], LowerCase] = "auc"
    """The metric that selects the best epoch: auc, mrr, ndcg@5 or ndcg@10."""
    weight_averaging: bool = True
    """End each epoch with the mean of the weights at its steps."""
    enable_amp: bool | None = None
    """Train with bfloat16 matrix products. Unset: where the hardware has them."""


class RunSettings(StrictModel):
    """Where and how a run happens. A resumed run may change these."""

    dataset: str | None = Field(default=None, pattern=r"^\w[\w.-]*$")
    """Prefix for the converted directory's name, or the full name of one to train on as it is."""
    data_path: ExpandedPath = Path("atomic_files")
    """The parent directory of converted directories."""
    cache_dir: ExpandedPath | None = None
    """The directory that caches embeddings and translations. Unset: data_path."""
    output_dir: ExpandedPath | None = None
    """The directory for the run's files. Unset: a new one under runs/."""
    checkpoint_dir: ExpandedPath | None = None
    """The directory for the checkpoint. Unset: output_dir."""
    resume: bool = False
    """Continue from the run's last checkpoint."""
    use_gpu: bool = True
    """Use a GPU when there is one."""
    gpu_id: int | None = Field(default=0, ge=0)
    """Which of the visible GPUs to use, or the first under torchrun. Empty: none."""
    reproducibility: bool = True
    """Ask a GPU for deterministic algorithms."""
    show_progress: bool = True
    """Show progress bars."""
    state: Annotated[Literal["debug", "info", "warning", "error", "critical"], LowerCase] = "info"
    """Log level: debug, info, warning, error or critical."""
    metric_decimal_place: int = Field(default=4, ge=1, le=17)
    """Digits in the printed table."""

    @property
    def converted_directory(self) -> Path:
        """Valid once `dataset` names a conversion, as it does after `ensure_converted`."""
        return self.data_path / str(self.dataset)


class SharedSettings(RunSettings, TrainerSettings, ProtocolSettings, ConversionSettings):
    """The settings that every model accepts."""

    model: str = DEFAULT_MODEL
    """The model to train: one of ours, one of RecBole's, or your own as package.module:Class."""
    model_settings: dict[str, Any] = {}
    """A RecBole model's own keys, such as n_layers. They can also be given like any other."""

    def dump_section(self, section: type[StrictModel]) -> dict[str, Any]:
        """Return the values of one of the classes above as JSON values."""
        return self.model_dump(mode="json", include=set(section.model_fields))
