"""Validates entries against a schema, with errors that name the file and line or the flag."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from recbole_xling.config.entries import Entry, parse_flag_entries, read_entries
from recbole_xling.config.fields import StrictModel
from recbole_xling.utils.errors import UserError

NULL_LITERALS = ("", "~", "null", "None")


def validate_entries[Schema: StrictModel](
    schema: type[Schema], entries: Iterable[Entry], origin: str = ""
) -> Schema:
    """Build `schema`. An error names the origin of the entry, or else `origin`."""
    by_key = {entry.key: entry for entry in entries}
    values = {
        key: None if entry.value in NULL_LITERALS else entry.value for key, entry in by_key.items()
    }
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        # A union reports once per member.
        problems: dict[str, list[str]] = {}
        for problem in error.errors():
            entry = by_key.get(str(problem["loc"][0])) if problem["loc"] else None
            subject = f"{entry.origin}: {entry.key} can't be {entry.value!r}. " if entry else ""
            subject = subject or (f"{origin}: " if origin else "")
            if problem["type"] in ("missing", "extra_forbidden") and len(problem["loc"]) == 1:
                subject = f"{entry.origin if entry else origin}: "
                problem["msg"] = f"{problem['loc'][0]}: {problem['msg']}"
            problems.setdefault(subject, []).append(problem["msg"].removeprefix("Value error, "))
        lines = [f"{subject}{', or: '.join(reasons)}." for subject, reasons in problems.items()]
        raise UserError("\n".join(lines)) from None


def parse_value(entry: Entry, annotation: Any) -> Any:
    """Return the entry's value as the type `annotation`."""
    try:
        value = None if entry.value in NULL_LITERALS else entry.value
        return TypeAdapter(annotation).validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise UserError(
            f"{entry.origin}: {entry.key} can't be {entry.value!r}. {reason}."
        ) from None


def parse_field(entry: Entry, schema: type[StrictModel]) -> Any:
    """Return the entry's value as its field in `schema`, without validating other fields."""
    return parse_value(entry, schema.model_fields[entry.key].rebuild_annotation())


def load_document[Schema: StrictModel](path: Path, schema: type[Schema]) -> Schema:
    """Load a YAML file that is not a run's settings, such as a study."""
    entries = read_entries([path])
    if any(entry.condition for entry in entries):
        raise UserError(f"{path} can't have `when` blocks. Put them in a config file.")
    return validate_entries(schema, entries, str(path))


def extract_options[Schema: StrictModel](flags: dict[str, Any], schema: type[Schema]) -> Schema:
    """Remove a command's own flags from `flags`, and return them validated."""
    options = {key: flags.pop(key) for key in schema.model_fields if key in flags}
    return validate_entries(schema, parse_flag_entries(options))
