"""Annotated types for settings, which parse the text that config files and flags contain."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import langcodes
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    NonNegativeInt,
    PositiveInt,
)


class StrictModel(BaseModel):
    """An immutable schema that rejects unknown keys. Each field's docstring is its help text."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


def split_paths(value: Any) -> Any:
    """Split at spaces, unless the whole text is an existing path."""
    if isinstance(value, list | tuple):
        return [str(path) for path in value]
    if isinstance(value, str):
        return [value] if Path(value).expanduser().exists() else value.split()
    return [str(value)] if isinstance(value, Path) else value


def split_list(value: Any) -> list[str]:
    """Return the distinct items of `a b`, `a,b`, `[a, b]` or a list."""
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return list(dict.fromkeys(re.findall(r"[^\s,\[\]]+", text)))


def _restore_norwegian_code(value: Any) -> Any:
    # A dict that went through a YAML 1.1 loader has False where the file said `no`.
    return "no" if value is False else value


def _normalize_language_code(code: str) -> str:
    if not langcodes.tag_is_valid(code):
        raise ValueError("Input should be an ISO 639 code such as en, no or da")
    return str(langcodes.Language.get(code).language)


def _convert_none_to_text(value: Any) -> Any:
    if value is None or str(value).lower() == "none":
        return "none"
    return _convert_path_to_text(value)


def _convert_path_to_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


def _reject_compact_date(value: Any) -> Any:
    # 20170107 would otherwise be read as seconds since 1970.
    if len(str(value)) == 8 and str(value).isdigit():
        raise ValueError("Write dates with hyphens, as in 2017-01-07")
    return value


def _convert_to_utc(timestamp: datetime) -> datetime:
    return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def _convert_to_lower_case(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


LowerCase = BeforeValidator(_convert_to_lower_case)
NoneAsText = BeforeValidator(_convert_none_to_text)

Paths = Annotated[list[str], BeforeValidator(split_paths)]
Names = Annotated[list[str], BeforeValidator(lambda value: split_list(value or []))]
NameOrPath = Annotated[str, BeforeValidator(_convert_path_to_text)]
ExpandedPath = Annotated[Path, AfterValidator(Path.expanduser)]
Language = Annotated[
    str, BeforeValidator(_restore_norwegian_code), AfterValidator(_normalize_language_code)
]
Timestamp = Annotated[
    datetime, BeforeValidator(_reject_compact_date), AfterValidator(_convert_to_utc)
]
CountOrAll = Annotated[NonNegativeInt | Literal["all"], LowerCase]
PositiveOrAll = Annotated[PositiveInt | Literal["all"], LowerCase]
