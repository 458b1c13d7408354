"""How to parse a site's files: column names, encoding, date order, and the limit for crawlers."""

import codecs
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator

from recbole_xling.config.fields import LowerCase
from recbole_xling.utils.errors import format_suggestion

ARTICLES, EVENTS, FOLLOWS = "articles", "events", "follows"
COLUMNS = {
    ARTICLES: (["article_id", "title"], ["category", "published_at", "author_id"]),
    EVENTS: (["user_id", "article_id", "time"], ["impression_id", "clicked", "parent_user_id"]),
    FOLLOWS: (["user_id", "follows_id"], []),
}
"""The required and the optional columns of each table."""
PARSER_KEYS = ("target_columns", "target_encoding", "target_date_order", "max_daily_clicks")
DEFAULT_MAX_DAILY_CLICKS = 300


def normalize_column_name(column: object) -> str:
    """`Article ID`, `articleId` and `article_id` are one name."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFC", str(column)).casefold())


def _validate_columns(mapping: dict[str, str]) -> dict[str, str]:
    pairs = [(table, name) for table, groups in COLUMNS.items() for g in groups for name in g]
    keys = [*(name for _, name in pairs), *map(".".join, pairs)]
    for key, file_column in mapping.items():
        if key not in keys:
            raise ValueError(
                f"There is no column '{key}'.{format_suggestion(key, keys)} Our name "
                "comes first and yours second, as in {title: Headline}"
            )
        if not normalize_column_name(file_column):
            raise ValueError(f"Give the name that your files have for {key}")
    return mapping


def _validate_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, UnicodeError):
        raise ValueError("Input should be an encoding such as utf-8, cp1252 or utf-16") from None
    return codecs.lookup(name).name


ColumnNames = Annotated[
    dict[str, str], BeforeValidator(lambda value: value or {}), AfterValidator(_validate_columns)
]
Encoding = Annotated[str, AfterValidator(_validate_encoding)]
DateOrder = Annotated[Literal["day_first", "month_first"], LowerCase]


@dataclass(frozen=True)
class ParserOptions:
    domain: str = "target"
    """The prefix of the settings' names in error messages."""
    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None
    date_order: str | None = None
    max_daily_clicks: int | Literal["all"] = DEFAULT_MAX_DAILY_CLICKS
    default_columns: Mapping[str, str] = field(default_factory=dict)
    """The column names of a model's training files. Unlike `columns`, a file may lack them."""

    def get_column_aliases(self, table: str, column: str) -> list[str]:
        """Return the column's possible names, in order of precedence."""
        explicit, default = (
            mapping.get(f"{table}.{column}") or mapping.get(column)
            for mapping in (self.columns, self.default_columns)
        )
        return [name for name in (explicit, default, column) if name]

    def has_table_mapping(self, table: str, column: str) -> bool:
        return f"{table}.{column}" in {*self.columns, *self.default_columns}

    def has_mapping(self, table: str, column: str) -> bool:
        """Whether `columns` maps this column, which makes it required."""
        return column in self.columns or f"{table}.{column}" in self.columns
