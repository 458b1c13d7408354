"""TDAR: Yu et al., "Semi-supervised Collaborative Filtering by Text-enhanced Domain Adaptation"."""

from pydantic import Field

from recbole_xling.config.spec import ModelSpec, TitleSettings


class TDARSettings(TitleSettings):
    pretrain_epochs: int = Field(default=3, ge=1)
    """Epochs of each of the first two stages."""


SPEC = ModelSpec(
    name="TDAR",
    class_path=f"{__name__}.model:TDAR",
    family="tdar",
    settings_class=TDARSettings,
    default_settings={"train_negatives": 1, "weight_averaging": False, "enable_amp": False},
    trains_on_source=True,
    supports_zero_shots=False,  # It fits each domain's text features on that domain's clicks.
)
SPECS = [SPEC]
