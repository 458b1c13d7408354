"""A sample of source articles d with their d' and d'', for manual inspection."""

from collections.abc import Sequence

import pandas as pd

from recbole_xling.atomic.tables import get_atomic_path, read_table
from recbole_xling.experiments.benchmark.runner import Run

SAMPLE_SIZE = 10


def sample_triples(runs: Sequence[Run]) -> pd.DataFrame:
    """Return a random sample, which is empty if no conversion has a d' or a d''."""
    extended = [run for run in runs if run.result and run.converted]
    run = max(
        extended, key=lambda run: bool(run.result and run.result["extension"]["with_neighbour"])
    )
    assert run.converted
    texts = ["item_domain", "title", "translation", "neighbour_list", "similarity_list"]
    items = read_table(get_atomic_path(run.converted, "item"), dict.fromkeys(texts, str))
    source = items[items["item_domain"] == "source"]
    pool = source[source["neighbour_list"] != ""]
    pool = pool if len(pool) else source[source["translation"] != ""]
    rows = [
        (
            item.title,
            items["title"][int(item.neighbour_list.split()[0]) - 1] if item.neighbour_list else "",
            item.similarity_list.partition(" ")[0],
            item.translation,
        )
        for item in pool.sample(min(SAMPLE_SIZE, len(pool)), random_state=0).itertuples()
    ]
    return pd.DataFrame(rows, columns=["d", "d'", "cosine", "d''"])
