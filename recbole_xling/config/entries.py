"""Finds presets and config files, and parses them and flags as text, without evaluating code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from recbole_xling.utils.errors import UserError, build_line_error, format_suggestion

PACKAGE = Path(__file__).parent.parent
# A wheel has the presets inside the package, a checkout beside it.
PRESETS = (PACKAGE if (PACKAGE / "properties").is_dir() else PACKAGE.parent) / "properties"
STUDIES, SEARCHES = PRESETS / "studies", PRESETS / "searches"


@dataclass(frozen=True)
class Entry:
    """One unvalidated setting. It applies if the settings in `condition` have those values."""

    key: str
    value: Any
    origin: str
    condition: Mapping[str, Any]


def build_entries(values: Mapping[str, Any], origin: object) -> list[Entry]:
    return [Entry(key, value, str(origin), {}) for key, value in values.items()]


def read_entries(files: Sequence[str | Path]) -> list[Entry]:
    entries = []
    for path in map(find_config, files):
        entries += _parse_yaml(path)
    return entries


def parse_flag_entries(flags: Mapping[str, Any]) -> list[Entry]:
    return [Entry(key, _parse_flag(key, value), f"--{key}", {}) for key, value in flags.items()]


def find_config(name: str | Path, directory: Path = PRESETS) -> Path:
    """Return a file, or a shipped preset given as `demo`, `demo.yaml` or `properties/demo.yaml`."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    presets = list_presets(directory)
    stem = path.name.removesuffix(".yaml")
    if stem in presets and path.parent in (Path(), directory.relative_to(PRESETS.parent)):
        return presets[stem]
    if directory == PRESETS and stem in list_presets(STUDIES):
        raise UserError(f"'{name}' is a study. Run it with `benchmark --studies={stem}`.")
    raise UserError(
        f"There is no config file or preset '{name}'.{format_suggestion(stem, presets)} "
        f"The presets are {', '.join(presets)}."
    )


def list_presets(directory: Path) -> dict[str, Path]:
    return {preset.stem: preset for preset in sorted(directory.glob("*.yaml"))}


def _parse_yaml(path: Path) -> list[Entry]:
    try:
        # Nodes keep their text and line, so `no` stays Norwegian and `3e-4` reaches pydantic.
        root = yaml.compose(path.read_bytes(), Loader=yaml.BaseLoader)
        return [] if root is None else _read_mapping(root, path, {})
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise build_line_error(path, line, f"this is not valid YAML ({error.problem}).") from error
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not a text file in UTF-8.") from error


def _read_mapping(node: yaml.Node, path: Path, condition: Mapping[str, Any]) -> list[Entry]:
    if not isinstance(node, yaml.MappingNode):
        raise build_line_error(path, node.start_mark.line + 1, "expected lines of `key: value`.")
    entries: dict[str, Entry] = {}
    conditional = []
    for key_node, value_node in node.value:
        key, line = str(key_node.value), key_node.start_mark.line + 1
        if key in entries:
            raise build_line_error(path, line, f"'{key}' is set twice.")
        if key.startswith("when ") and "=" in key:
            name, value = (part.strip() for part in key.removeprefix("when ").split("=", 1))
            conditional += _read_mapping(value_node, path, {**condition, name: value})
        else:
            entries[key] = Entry(
                key, _construct_value(value_node), f"{path}, line {line}", condition
            )
    return [*entries.values(), *conditional]


def _construct_value(node: yaml.Node) -> Any:
    return yaml.BaseLoader("").construct_document(node)


def _parse_flag(key: str, value: Any) -> Any:
    if not (isinstance(value, str) and value.startswith(("{", "["))):
        return value
    try:
        return yaml.load(value, Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"--{key}: {value} is not a valid YAML list or mapping.") from error
