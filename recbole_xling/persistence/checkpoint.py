"""The state of a training run, in one safetensors file without pickle."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError, safe_open
from torch import Tensor

from recbole_xling.persistence.migration import migrate_checkpoint_weights
from recbole_xling.persistence.tensors import serialize_tensors
from recbole_xling.utils.errors import UserError
from recbole_xling.utils.files import parse_versioned_json, write_atomically

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Checkpoint:
    weights: dict[str, Tensor]
    best_weights: dict[str, Tensor]
    optimizer: dict[int, dict[str, Tensor]]
    progress: dict[str, Any]
    settings: dict[str, Any] | None
    """The run's resolved settings. Format version 1 has none."""

    def write(self, path: Path) -> None:
        groups = {"weights": self.weights, "best_weights": self.best_weights}
        groups |= {str(parameter): state for parameter, state in self.optimizer.items()}
        tensors = {
            f"{group}/{name}": tensor
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        header = {"format_version": FORMAT_VERSION, "settings": self.settings, **self.progress}
        with write_atomically(path) as partial:
            partial.write_bytes(serialize_tensors(tensors, {"progress": json.dumps(header)}))

    @classmethod
    def read(cls, path: Path) -> Self:
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(path, "pt") as file:
                header = parse_versioned_json(
                    (file.metadata() or {}).get("progress", ""), path, FORMAT_VERSION
                )
                for key in file.keys():  # noqa: SIM118 (not a mapping)
                    group, name = key.split("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except SafetensorError as error:
            raise UserError(f"The checkpoint {path} is damaged ({error}).") from error
        weights, best_weights = groups.pop("weights", {}), groups.pop("best_weights", {})
        if header["format_version"] == 1:
            weights, best_weights = map(migrate_checkpoint_weights, (weights, best_weights))
        optimizer = {int(parameter): state for parameter, state in groups.items()}
        return cls(weights, best_weights, optimizer, header, header.get("settings"))
