"""What the rest of the package knows about a model: its spec and its own settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from recbole_xling.config.fields import StrictModel
from recbole_xling.config.settings import SharedSettings


class ModelSettings(StrictModel):
    """The base class of a model's own settings. Each field is a flag and a config file key."""

    @property
    def disables_source(self) -> bool:
        """Whether these values turn off training on the source."""
        return False

    @property
    def translates_target(self) -> bool:
        """Whether the model reads the target's titles in the source's language."""
        return False

    @property
    def unvalidated_epochs(self) -> int | None:
        """The default of `epochs` for a target without clicks. None keeps the usual default.

        More epochs would overfit the source, and there is no validation to detect that.
        """
        return 1

    def validate_shared(self, shared: SharedSettings) -> None:
        """Raise UserError if these values conflict with the shared settings."""


class TitleSettings(ModelSettings):
    """For a model that reads a title's tokens."""

    title_length: int = Field(default=30, ge=1, le=512)
    """Subwords of a title that the model reads."""


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """Declares a model's settings, the features that it needs and its capabilities.

    A spec must be importable without PyTorch for `--help` to stay fast, so it names the model's
    class by path. An external model leaves `name` and `class_path` for the registry to fill in.
    """

    name: str = ""
    class_path: str = ""
    """`package.module:Class`."""
    family: str = "external"
    """The value that `when family=` matches in a config file."""

    settings_class: type[ModelSettings] = ModelSettings
    unused_settings: frozenset[str] = frozenset()
    """Fields of `settings_class` that have no effect on this model."""
    default_settings: Mapping[str, Any] = field(default_factory=dict)
    """This model's defaults for shared settings, such as `learning_rate`."""
    fixed_settings: Mapping[str, Any] = field(default_factory=dict)
    """Values that define the model. They override config files, and a flag can't change them."""
    variant_of: str | None = None
    """The model that this one equals, apart from `fixed_settings`."""
    recbole_defaults: Mapping[str, Any] = field(default_factory=dict)
    """For a RecBole model: the keys that it reads from RecBole's Config, with their defaults."""

    needs_history_timestamps: bool = False
    """Whether its queries include the time of each history item."""
    groups_clicks_by_user: bool = False
    """Whether training batches keep a user's clicks together, and not only an impression's."""

    is_trainable: bool = True
    trains_on_source: bool = False
    supports_zero_shots: bool = True
    supports_clickless_target: bool = False
    supports_torchrun: bool = True
    is_servable: bool = True
    ranks_unseen_items: bool = True
    """Whether it can distinguish articles that the training data lacks."""
    ranks_source_items: bool = True

    transfer_settings: tuple[str, ...] = ()
    """The settings that enable its transfer method. With `transfer_baseline`, the report plots
    its user vectors beside those of that model, which lacks the method."""
    transfer_baseline: str | None = None

    @property
    def setting_names(self) -> list[str]:
        """The fields of `settings_class` that this model uses."""
        fields = self.settings_class.model_fields
        return [name for name in fields if name not in self.unused_settings]

    @property
    def is_external(self) -> bool:
        return not self.class_path.startswith(("recbole_xling.", "recbole."))

    def accepts_setting(self, key: str) -> bool:
        return key in (*SharedSettings.model_fields, *self.setting_names, *self.recbole_defaults)

    def accepts_shots(self, shots: object) -> bool:
        return self.supports_zero_shots or str(shots) != "0"
