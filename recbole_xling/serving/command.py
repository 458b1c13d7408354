"""`recbole-xling recommend`."""

import sys
from pathlib import Path

import pandas as pd

from recbole_xling.config.commands import RecommendOptions
from recbole_xling.config.parsing import PARSER_KEYS
from recbole_xling.config.resolved import Settings
from recbole_xling.formats.log import format_row_statistics
from recbole_xling.serving.leaderboard import write_predictions
from recbole_xling.serving.recommender import Recommender
from recbole_xling.utils.csv_export import format_csv
from recbole_xling.utils.errors import UserError
from recbole_xling.utils.files import write_atomically


def run_recommend_command(options: RecommendOptions, settings: Settings) -> None:
    has_encoder = "sentence_encoder" in settings.model_fields_set
    recommender = Recommender.load(
        options.model_dir,
        settings.cache_dir or settings.data_path,
        settings.sentence_encoder if has_encoder else None,
        settings.show_progress,
        settings.gpu_id if settings.use_gpu and "gpu_id" in settings.model_fields_set else None,
        options.model,
    )
    if output := options.output:
        output.parent.mkdir(parents=True, exist_ok=True)
    if options.is_mind:
        assert output
        parser_options = settings.get_parser_options("target")
        count = write_predictions(
            recommender, options.articles, options.events, output, parser_options
        )
        print(f"Wrote the ranks of {count:,} impressions to {output}", file=sys.stderr)
        return

    assert options.articles
    parser_settings = settings.model_dump(include=settings.model_fields_set & set(PARSER_KEYS))
    catalogue = recommender.index(
        options.articles, options.events, options.follows, **parser_settings
    )
    print(*format_row_statistics(catalogue.counts()), sep="\n", file=sys.stderr)
    table = catalogue.top_k(
        k=options.top_k,
        published_from=options.published_from,
        now=options.now,
        explain=options.explain,
    )
    if table.empty:
        raise UserError(
            f"There is nothing to recommend: {options.events} has no users, they have read "
            "every article, or published_from and now leave none."
        )
    if output:
        _write_table(table, output)
        user_count = table["user_id"].nunique()
        print(f"Wrote {len(table):,} rows for {user_count:,} users to {output}", file=sys.stderr)
    else:
        sys.stdout.buffer.write(format_csv(table).encode())


def _write_table(table: pd.DataFrame, output: Path) -> None:
    suffix = output.suffix.lower()
    with write_atomically(output) as partial:
        if suffix == ".parquet":
            table.to_parquet(partial, index=False)
        elif suffix == ".jsonl":
            table.to_json(partial, orient="records", lines=True, force_ascii=False)
        else:
            partial.write_bytes(format_csv(table, "\t" if suffix == ".tsv" else ",").encode())
