"""The model contract, for every model in the registry."""

import pytest

from recbole_xling.registry.recbole_specs import RECBOLE_FAMILIES
from recbole_xling.registry.specs import NATIVE_SPECS, get_spec
from recbole_xling.testing.contract import ModelContract

FAST_MODELS = {"XLingNRMS", "LSTUR", "IGNiteR", "TDAR", "SentenceCosine", "RecentCTR", "SeenAuthor"}
FAST_MODELS |= {"BPR", "Pop", "GRU4Rec", "FM"}
VARIANTS = {
    "live": {"live_signals": True},
    "paper": {"sentence_vectors": False, "weight_averaging": False},
    "paper, live": {"sentence_vectors": False, "live_signals": True},
    "hourly IGNiteR": {"model": "IGNiteR", "ties": False, "recent_adoption": False},
}
OVERRIDES = {
    **{name: {"epochs": 12} for name in ("DMF", "ENMF", "LR")},  # These learn slowly.
    "LDiffRec": {"epochs": 60, "stopping_step": 60, "learning_rate": 0.001, "reparam": False},
    "NGCF": {"message_dropout": 0},  # RecBole's class applies it in evaluation too.
    # These take long at the contract's size.
    **{name: {"model_settings": {"embedding_size": 16}} for name in ("DIEN", "DIN", "EulerNet")},
    "xDeepFM": {"cin_layer_size": [10, 10]},
}
CASES = {
    name: {"model": name, **OVERRIDES.get(name, {})}
    for name in (*NATIVE_SPECS, *RECBOLE_FAMILIES)
    if getattr(get_spec(name), "uses_training_data", True)
} | {name: {"model": "XLingNRMS", **settings} for name, settings in VARIANTS.items()}


@pytest.fixture(
    scope="module",  # So pytest runs each model's tests together.
    params=[
        pytest.param(name, marks=() if name in FAST_MODELS else pytest.mark.slow) for name in CASES
    ],
)
def case(request):
    return CASES[request.param]


class TestRegisteredModel(ModelContract):
    @pytest.fixture
    def overrides(self, case):
        return case
