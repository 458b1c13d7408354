"""RecBole's default settings, read from its YAML files because importing it takes seconds."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

UNSUPPORTED_KEYS = {"transform", "selected_features", "use_pretrain", "train_method", "phase"}
"""These keys select a model's input or a file of pickled weights."""


def get_general_keys() -> set[str]:
    """Return the keys that RecBole defines for all models."""
    return {*_read_properties("overall.yaml"), *_read_properties("dataset/sample.yaml")}


def get_model_defaults(model_name: str) -> dict[str, Any]:
    return {
        key: value
        for key, value in _read_properties(f"model/{model_name}.yaml").items()
        if value not in (None, "") and key not in UNSUPPORTED_KEYS
    }


@cache
def _read_properties(name: str) -> dict[str, Any]:
    spec = find_spec("recbole")
    assert spec and spec.origin
    path = Path(spec.origin).parent / "properties" / name
    values = yaml.safe_load(path.read_bytes()) if path.exists() else None
    return {key: _parse_exponents(value) for key, value in (values or {}).items()}


def _parse_exponents(value: Any) -> Any:
    """YAML 1.1 parses 1e-5 as a string."""
    if isinstance(value, list):
        return list(map(_parse_exponents, value))
    return float(value) if re.fullmatch(r"[\d.]+e-?\d+", str(value)) else value
