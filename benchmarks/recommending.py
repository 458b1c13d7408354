"""Seconds to index 100,000 articles, to rank 100 of them, and to find 10,000 users' top 10."""

from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from tabulate import tabulate

from benchmarks.shared import (
    PROGRAM,
    build_argument_parser,
    format_flags,
    get_direction_flags,
    measure_call,
    run_process,
    train,
)
from recbole_xling import Recommender
from recbole_xling.serving.catalogue import Catalogue

ARTICLES, USER_COUNT, HISTORY, CHECKED_USERS = 100_000, 10_000, 50, 2000
IMPRESSIONS, START = 200_000, 1_700_000_000
EXACT_USERS = 50
"""A batch this small gets exact retrieval."""


def read_tsv_rows(mind: Path, name: str) -> list[list[str]]:
    texts = (path.read_text("utf-8") for path in sorted(mind.glob(f"*/{name}")))
    return [line.split("\t") for text in texts for line in text.split("\n") if line]


def read_titles(mind: Path) -> dict[str, str]:
    """MIND's own, then as many as are missing, each made of halves of two real ones."""
    real = {row[0]: row[3].strip() for row in read_tsv_rows(mind, "news.tsv")}
    seen = dict.fromkeys(real.values())
    words, random, synthetic = [title.split() for title in seen], np.random.default_rng(0), {}
    while len(real) + len(synthetic) < ARTICLES:
        one, other = (words[row] for row in random.integers(len(words), size=2))
        if (title := " ".join(one[: len(one) // 2] + other[len(other) // 2 :])) not in seen:
            synthetic[f"made{len(synthetic)}"] = seen[title] = title
    return real | synthetic


def time_command(**flags: Any) -> str:
    return f"{run_process([PROGRAM, 'recommend', *format_flags(flags)]).seconds:.0f} s"


def compute_recall(catalogue: Catalogue, histories: dict[str, Any], top: pd.DataFrame) -> float:
    groups = np.array(list(histories)[:CHECKED_USERS]).reshape(-1, EXACT_USERS)
    exact = pd.concat(catalogue.top_k({user: histories[user] for user in g}) for g in groups)
    return len(exact.merge(top, on=["user_id", "article_id"])) / len(exact)


def time_library(
    model: Path, cache: Path, titles: dict, history_sets: dict
) -> Iterator[tuple[str, str]]:
    for state in ("an empty", "a full"):
        catalogue, seconds = measure_call(lambda: Recommender.load(model, cache).index(titles))
        yield f"load and index, with {state} cache", f"{seconds:.0f} s"
    sampled = list(history_sets["50 random items each"].values())
    pairs = [(sampled[n], sampled[n + 1] + sampled[n + 2]) for n in range(2000)]
    median, slow = np.percentile(
        [measure_call(catalogue.rank, *pair)[1] * 1e3 for pair in pairs], [50, 99]
    )
    yield "rank 100 indexed articles: median, 99th percentile", f"{median:.2f} ms, {slow:.2f} ms"
    yield "top 10 for one user", f"{measure_call(catalogue.top_k, {'one': sampled[0]})[1]:.2f} s"
    for name, histories in history_sets.items():
        top, seconds = measure_call(catalogue.top_k, histories)
        found = compute_recall(catalogue, histories, top)
        yield f"top 10 for all, {name}", f"{seconds:.1f} s, {found:.2%} found"


def main() -> None:
    arguments = build_argument_parser(__doc__).parse_args()
    directory, mind = arguments.work / "recommending", arguments.data / "mind"
    train(
        get_direction_flags("ebnerd2mind", arguments) | {"seed": 1, "output_dir": directory / "run"}
    )
    titles, impressions = read_titles(mind), read_tsv_rows(mind, "behaviors.tsv")
    ids, random = np.array(list(titles)), np.random.default_rng(0)
    real = islice(cycle(row[3].split()[-HISTORY:] for row in impressions), USER_COUNT)
    sampled_histories = [
        ids[random.choice(ARTICLES, HISTORY, replace=False)].tolist() for _ in range(USER_COUNT)
    ]
    history_sets = {
        name: {f"u{number}": history for number, history in enumerate(histories)}
        for name, histories in (
            ("MIND's histories", real),
            ("50 random items each", sampled_histories),
        )
    }

    articles, events = directory / "articles.csv", directory / "events.csv"
    pd.DataFrame(titles.items(), columns=["article_id", "title"]).to_csv(articles, index=False)
    clicks = [
        (user, id_, START + n)
        for user, row in enumerate(sampled_histories)
        for n, id_ in enumerate(row)
    ]
    pd.DataFrame(clicks, columns=["user_id", "article_id", "time"]).to_csv(events, index=False)
    files = {
        "behaviors": islice(cycle(impressions), IMPRESSIONS),
        "news": read_tsv_rows(mind, "news.tsv"),
    }
    for name, lines in files.items():
        (directory / f"{name}.tsv").write_text("\n".join(map("\t".join, lines)), "utf-8")

    with TemporaryDirectory(dir=directory) as cache:
        model = directory / "run/model"
        rows = list(time_library(model, Path(cache), titles, history_sets))
        flags = {"model_dir": model, "cache_dir": cache, "show_progress": False}
        table = time_command(
            **flags, articles=articles, events=events, output=directory / "top.csv"
        )
        leaderboard = time_command(
            **flags, events=directory / "behaviors.tsv", output=directory / "ranks.zip"
        )
    rows += [
        ("the command, from CSV to CSV", table),
        ("the command, for MIND's leaderboard", leaderboard),
    ]
    print(tabulate(rows, tablefmt="github"))


if __name__ == "__main__":
    main()
