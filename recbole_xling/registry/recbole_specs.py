"""The specs of RecBole's own models. Everything that depends on one's name is in this module."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import GenericAlias
from typing import Any, Literal

from recbole_xling.config.fields import CountOrAll
from recbole_xling.config.spec import ModelSpec, TitleSettings
from recbole_xling.registry.recbole_properties import get_model_defaults

GENERAL, SEQUENTIAL, CONTEXT = "general", "sequential", "context"
_NAMES_BY_FAMILY = {
    GENERAL: """ADMMSLIM BPR CDAE ConvNCF DGCF DiffRec DMF EASE ENMF FISM GCMC ItemKNN
        LDiffRec LightGCN LINE MacridVAE MultiDAE MultiVAE NAIS NCEPLRec NeuMF NGCF NNCF Pop Random
        RecVAE SGL SimpleX SLIMElastic SpectralCF""",
    SEQUENTIAL: """BERT4Rec Caser CORE DIEN DIN FDSA FOSSIL FPMC GCSAN GRU4Rec
        GRU4RecF HGN HRM LightSANs NARM NextItNet NPE RepeatNet SASRec SASRecF SHAN SINE SRGNN STAMP
        TransRec""",
    CONTEXT: """AFM AutoInt DCN DCNV2 DeepFM DSSM EulerNet FFM FiGNN FM FNN FwFM KD_DAGFM LR
        NFM PNN WideDeep xDeepFM""",
}
_PACKAGES = {GENERAL: "general", SEQUENTIAL: "sequential", CONTEXT: "context_aware"}
RECBOLE_FAMILIES = {
    name: family for family, names in _NAMES_BY_FAMILY.items() for name in names.split()
}

_NO_GRAPH = "it needs a knowledge graph, which these logs don't have"
_PRETRAINED = "it is trained in several runs, each of which unpickles the one before"
UNSUPPORTED_MODELS = {
    **dict.fromkeys(
        "CFKG CKE GRU4RecKG KGAT KGCN KGIN KGNNLS KSR KTUP MCCLK MKR RippleNet".split(),  # noqa: SIM905
        _NO_GRAPH,
    ),
    "RaCT": _PRETRAINED,
    "S3Rec": _PRETRAINED,
    "FEARec": "it never terminates if all users who clicked an article had the same history",
    "NCL": "it needs faiss, and its trainer has a custom training loop",
    "XGBoost": "it is not a PyTorch model",
    "LightGBM": "it is not a PyTorch model",
}

_SPEC_OVERRIDES: dict[str, dict[str, Any]] = {
    "Random": {"uses_training_data": False, "scores_by_pair": True},
    "Pop": {"counts_items_per_batch": True},
    "DIEN": {"needs_negative_histories": True},
    **{name: {"scores_by_pair": True, "divides_by_history": True} for name in ("FISM", "NAIS")},
    **{name: {"max_item_count": 30_000} for name in ("EASE", "ADMMSLIM")},
    **{
        name: {"is_resumable": False}
        for name in ("DiffRec", "LDiffRec", "LINE", "MacridVAE", "MultiVAE", "RecVAE")
    },
}
_TYPE_OVERRIDES: dict[str, Any] = {
    # Their defaults are written as integers.
    **dict.fromkeys(["reg_weight", "negative_weight", "resolution", "w_max"], float),
    "teacher": Literal["CrossNet", "CIN"],  # KD_DAGFM passes it to eval.
}


class BaselineSettings(TitleSettings):
    """Selects the data that a RecBole model gets."""

    history_examples: CountOrAll = "all"
    """History items per user that the model trains on in an epoch, sampled anew, or all."""


@dataclass(frozen=True, kw_only=True)
class RecBoleSpec(ModelSpec):
    """Describes one of RecBole's models, or a subclass of one."""

    recbole_name: str
    """The name by which RecBole selects the model's defaults, loader and trainer."""
    added_defaults: Mapping[str, Any] = field(default_factory=dict)
    """The part of `recbole_defaults` that a subclass declares in `default_settings`."""
    uses_training_data: bool = True
    scores_by_pair: bool = False
    """Whether to use `predict`, because `full_sort_predict` loops over users or ignores them."""
    counts_items_per_batch: bool = False
    """Whether it counts an article once per batch, however often the batch contains it."""
    divides_by_history: bool = False
    """Whether its score can be 0 / 0 for a user without training clicks."""
    needs_negative_histories: bool = False
    max_item_count: int | None = None
    """The limit for a model that inverts a dense item-by-item matrix."""
    is_resumable: bool = True
    """False if part of its training state is outside its weights."""

    @property
    def reads_history(self) -> bool:
        """Whether its input has the history and the articles' content, and not only ids."""
        return self.family != GENERAL

    @property
    def reads_sequence(self) -> bool:
        return self.family == SEQUENTIAL

    @property
    def reads_context(self) -> bool:
        """Whether it reads the content of the candidate and of the history as separate fields."""
        return self.family == CONTEXT

    def get_setting_type(self, key: str) -> Any:
        """Return the type of one of `recbole_defaults`, which is that of its default."""
        default = self.recbole_defaults[key]
        is_list = isinstance(default, list)
        element_type = _TYPE_OVERRIDES.get(key, type((default or [0])[0] if is_list else default))
        return GenericAlias(list, element_type) if is_list else element_type


def build_recbole_spec(name: str, family: str) -> RecBoleSpec:
    """`name` need not be one of RecBole's. Another name gets no defaults and no overrides."""
    return RecBoleSpec(
        name=name,
        recbole_name=name,
        class_path=f"recbole.model.{_PACKAGES[family]}_recommender.{name.lower()}:{name}",
        family=family,
        settings_class=BaselineSettings,
        unused_settings=frozenset({"title_length"} if family == GENERAL else ()),
        default_settings={
            "epochs": 300,
            "stopping_step": 10,
            "train_negatives": 1,
            "weight_averaging": False,
            "enable_amp": False,
            "train_batch_size": 2048 if family == GENERAL else 256,
            "eval_batch_size": 16_384,  # A batch scores each distinct user once.
        },
        recbole_defaults=get_model_defaults(name),
        supports_torchrun=False,
        is_servable=False,
        ranks_unseen_items=family == CONTEXT,
        **_SPEC_OVERRIDES.get(name, {}),
    )
