"""All settings of one run, and the forms in which they are stored."""

from collections.abc import Collection, Mapping
from typing import Any, Self

import yaml
from pydantic import Field, InstanceOf, model_validator

from recbole_xling.config.settings import ConversionSettings, RunSettings, SharedSettings
from recbole_xling.config.spec import ModelSettings, ModelSpec

OUTPUT_KEYS = {"output_dir", "checkpoint_dir", "resume"}
MODEL_INDEPENDENT_KEYS = {
    *RunSettings.model_fields,
    *ConversionSettings.model_fields.keys() - {"embedding_size"},
    *("model", "shots", "trained_users", "target_history"),
}
"""They describe the data, the protocol or the machine, so their values suit any model."""


class Settings(SharedSettings):
    """The shared settings, with the chosen model's spec and its own settings."""

    spec: InstanceOf[ModelSpec] = Field(exclude=True)
    hyperparameters: InstanceOf[ModelSettings] = Field(exclude=True)

    @model_validator(mode="after")
    def _validate_model(self) -> Self:
        self.hyperparameters.validate_shared(self)
        if not self.spec.accepts_shots(self.shots):
            raise ValueError(f"{self.model} needs clicks on the target, so shots can't be 0")
        return self

    @property
    def trains_on_source(self) -> bool:
        return self.spec.trains_on_source and not self.hyperparameters.disables_source

    @property
    def translates_target(self) -> bool:
        return self.hyperparameters.translates_target

    @property
    def recbole_settings(self) -> dict[str, Any]:
        """A RecBole model's own settings, including the defaults. Our models have none."""
        return {**self.spec.recbole_defaults, **self.model_settings}

    def replace_values(self, values: Mapping[str, Any]) -> Self:
        """Return a validated copy with other values for shared settings."""
        return self.model_validate(
            {key: getattr(self, key) for key in self.model_fields_set} | dict(values)
        )

    def get_conversion_values(self) -> dict[str, Any]:
        """Return the conversion's settings with defaults resolved, as the manifest stores them."""
        return self.dump_section(ConversionSettings) | {
            "source_language": self.languages[0],
            "target_language": self.languages[1],
            "target_users": self.training_users,
            "reverse_translator": self.reverse_translator if self.translates_target else "none",
            "all_shots": self.shots == "all",
        }

    def dump_values(self, exclude_unset: bool = False) -> dict[str, Any]:
        """Return the shared settings and the model's own as one flat dict of JSON values."""
        names = set(self.spec.setting_names)
        own = self.hyperparameters.model_dump(
            mode="json", include=names, exclude_unset=exclude_unset
        )
        return self.model_dump(mode="json", exclude_unset=exclude_unset) | own

    def dump_resolved_values(self) -> dict[str, Any]:
        """Return `dump_values` with the defaults that depend on other settings filled in."""
        conversion = self.get_conversion_values()
        del conversion["all_shots"]
        return self.complete_recbole_settings(self.dump_values() | conversion)

    def complete_recbole_settings(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Add the defaults to `model_settings`. Its values replace ours of the same name."""
        model_settings = {**self.spec.recbole_defaults, **values["model_settings"]}
        replaced = {key: value for key, value in model_settings.items() if key in values}
        return {**values, **replaced, "model_settings": model_settings}


def format_config(
    values: Mapping[str, Any], spec: ModelSpec, tuned_keys: Collection[str] = ()
) -> str:
    """Return a config file, with the values that suit only its model in a `when model=` block.

    Another model that is given the file then gets the same data, and keeps its own defaults.
    """
    model = values["model"]
    shared_keys = MODEL_INDEPENDENT_KEYS - {*tuned_keys, *spec.fixed_settings}
    values = {key: value for key, value in values.items() if key not in OUTPUT_KEYS}
    document = {"model": model} | {key: values[key] for key in values if key in shared_keys}
    if model_values := {key: values[key] for key in values if key not in shared_keys}:
        document[f"when model={model}"] = model_values
    return yaml.safe_dump(document, allow_unicode=True, sort_keys=False)
