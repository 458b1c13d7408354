"""The flags that `benchmark`, `tune` and `recommend` take beside a run's settings."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from recbole_xling.config.fields import (
    ExpandedPath,
    LowerCase,
    StrictModel,
    Timestamp,
    split_list,
    split_paths,
)

Listed = BeforeValidator(split_list)


def _split_study_names(value: Any) -> list[str]:
    return [name for part in split_paths(value) for name in part.split(",") if name]


class BenchmarkOptions(StrictModel):
    studies: Annotated[list[str], BeforeValidator(_split_study_names)] = []
    """Presets or files of studies, or all. Unset: main, or all if the config's model is IGNiteR."""
    models: Annotated[list[str], Listed] = []
    """The main table's rows. Other studies keep those of their rows that use these models."""
    seeds: Annotated[list[int], Listed] = Field(default=[1, 2, 3, 4, 5], min_length=1)
    """Each run is repeated for each of these seeds."""
    jobs: int = Field(default=1, ge=1, le=256)
    """Number of parallel runs. They share the CPU's threads equally."""


class TuneOptions(StrictModel):
    search: str = "default"
    """A preset or file that says which settings to search."""
    trials: int | None = Field(default=None, ge=1)
    """Total number of trials, including finished ones. Unset: the whole grid, or else 30."""


class RecommendOptions(StrictModel):
    model_dir: ExpandedPath
    """A run's model/ directory."""
    model: str | None = None
    """For an external model that is not installed: its package.module:Class, to import it."""
    events: ExpandedPath
    """The users' events, as in the table format. For MIND: behaviors.tsv, its directory or zip."""
    articles: ExpandedPath | None = None
    """The articles to recommend, and those in the users' histories. For MIND: news.tsv."""
    follows: ExpandedPath | None = None
    """The follower graph, for an IGNiteR that was trained with one."""
    output: ExpandedPath | None = None
    """A .csv, .tsv, .jsonl or .parquet file, or MIND's .txt or .zip. Unset: standard output."""
    top_k: int = Field(default=10, ge=1)
    """Number of articles for each user."""
    published_from: Timestamp | None = None
    """Recommend only articles that were published at this time or later."""
    now: Timestamp | None = None
    """Leave out events from this time on, and later articles. Unset: just after the last event."""
    explain: bool = False
    """Add because_id and because_title: the history item that contributes most to the score."""
    format: Annotated[Literal["table", "mind"] | None, LowerCase] = None
    """table, or mind for its leaderboard. Unset: mind for a behaviors.tsv, a directory or a zip."""

    @property
    def is_mind(self) -> bool:
        path = self.events
        by_name = path.name.lower() == "behaviors.tsv" or path.suffix.lower() == ".zip"
        return self.format == "mind" if self.format else by_name or path.is_dir()

    @model_validator(mode="after")
    def _validate_files(self) -> Self:
        inputs = [path for path in (self.events, self.articles, self.follows) if path]
        for path in inputs:
            if not path.exists():
                raise ValueError(f"{path} does not exist")
        if self.is_mind:
            if unused := self.model_fields_set & {"follows", "published_from", "now", "explain"}:
                raise ValueError(f"MIND's prediction file has no use for {min(unused)}")
            if not self.output or self.output.suffix.lower() not in (".txt", ".zip"):
                raise ValueError(
                    "A behaviors.tsv, a directory or a zip is taken for MIND's test set, which "
                    "needs --output=prediction.zip or .txt. For a table, give its file and "
                    "--format=table"
                )
        elif not self.articles:
            raise ValueError("Give the table of articles with --articles")
        if self.output:
            output = self.output.resolve()
            if output in map(Path.resolve, inputs) or output.parent == self.model_dir.resolve():
                raise ValueError(f"The output {self.output} would write over the input")
            if output.exists() and not output.is_file():
                raise ValueError(f"The output {self.output} has to be a file")
        return self
