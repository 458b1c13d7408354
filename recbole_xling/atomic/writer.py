"""Writes split logs and their articles as atomic files. docs/data.md describes the columns."""

from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import save

from recbole_xling.atomic.tables import append_table, to_list_array
from recbole_xling.formats.log import ClickLog
from recbole_xling.split.protocol import Split
from recbole_xling.text.extension import ExtendedArticles
from recbole_xling.utils.hashing import hash_rows

VECTORS_FILE = "vectors.safetensors"


def write_atomic_files(
    directory: Path, name: str, logs: dict[str, ClickLog], extended: ExtendedArticles, seed: int
) -> None:
    _write_items(directory / f"{name}.item", extended)
    _write_vectors(directory / VECTORS_FILE, extended)
    extended.vocabulary.save(directory)
    # Ids count from 1 through both domains, since RecBole keeps 0 for padding.
    first = pd.Series(1, index=["item", "user", "history", "impression"])
    for domain, log in logs.items():
        _write_log(directory / name, domain, log, first, seed)
        first += [len(log.articles), len(log.user_ids), len(log.histories), len(log.events)]


def _write_items(path: Path, extended: ExtendedArticles) -> None:
    articles, neighbours = extended.articles, extended.neighbours
    similarities = neighbours["similarity"].astype(float).round(4)
    columns = {
        "item_id:token": np.arange(len(articles)) + 1,
        "raw_item_id:token": articles["id"],
        "item_domain:token": articles["domain"],
        "title:token": articles["title"],
        "category:token": articles["category"],
        "author:token": articles["author_id"],
        "published_at:float": articles["published_at"].astype(float),
        "known:float": articles["known"].astype(int),
        "translation:token": articles["translation"],
        "neighbour_list:token_seq": to_list_array(neighbours, neighbours["row"] + 1),
        "similarity_list:float_seq": to_list_array(neighbours, similarities),
    }
    append_table(path, columns)


def _write_vectors(path: Path, extended: ExtendedArticles) -> None:
    arrays = {
        "token_vectors": extended.token_vectors,
        "title_vectors": np.pad(extended.title_vectors.astype(np.float16), ((1, 0), (0, 0))),
    }
    for column in ("title", "translation"):
        tokens = extended.vocabulary.encode(["", *extended.articles[column]])
        arrays[f"{column}_lengths"] = tokens.lengths
        arrays[f"{column}_tokens"] = tokens["token"].astype(np.int32)
    path.write_bytes(save(arrays))


def _write_log(stem: Path, domain: str, log: ClickLog, first: pd.Series, seed: int) -> None:
    events, candidates, histories = log.events, log.candidates, log.histories
    first_item = int(first["item"])
    users = {
        "user_id:token": np.arange(len(log.user_ids)) + first["user"],
        "raw_user_id:token": log.user_ids,
        "user_domain:token": [domain] * len(log.user_ids),
    }
    history_rows = {
        "history_id:token": np.arange(len(histories)) + first["history"],
        "item_id_list:token_seq": to_list_array(histories, histories["article"] + first_item),
        "timestamp_list:float_seq": to_list_array(histories, histories["time"]),
    }
    # RecBole tells columns apart by name alone, so the two files below share none.
    impression_ids = np.arange(len(events)) + first["impression"]
    user_ids = events["user"].to_numpy() + first["user"]
    impressions = {
        "impression_id:token": impression_ids,
        "raw_impression_id:token": events["id"].array,
        "impression_user_id:token": user_ids,
        "impression_timestamp:float": events["time"].to_numpy(),
        "impression_split:token": events["split"].array,
        "impression_history_id:token": events["history"].to_numpy() + first["history"],
        "history_length:float": events["history_length"].to_numpy(),
        "candidate_list:token_seq": to_list_array(candidates, candidates["article"] + first_item),
        "label_list:float_seq": to_list_array(candidates, candidates["clicked"].astype(np.int8)),
    }
    clicked = candidates.where(candidates["clicked"])
    event_of_click = clicked.get_row_indices()
    clicks = {
        "user_id:token": user_ids[event_of_click],
        "item_id:token": clicked["article"] + first_item,
        "timestamp:float": events["time"].to_numpy()[event_of_click],
        "split:token": events["split"].array[event_of_click],
        "shot:float": _assign_shot_numbers(log, event_of_click, clicked["article"], seed),
        "click_impression_id:token": impression_ids[event_of_click],
    }
    tables = {"user": users, "history": history_rows, "impression": impressions, "inter": clicks}
    for suffix, columns in tables.items():
        append_table(Path(f"{stem}.{suffix}"), columns)


def _assign_shot_numbers(
    log: ClickLog, events: np.ndarray, articles: np.ndarray, seed: int
) -> np.ndarray:
    """Number each target user's training clicks randomly from 1. k shots are those up to k."""
    trains = (log.events["split"] == Split.TRAIN).to_numpy()[events]
    rows = log.events.iloc[events[trains]]
    article_ids = log.articles["id"].to_numpy(dtype=object)[articles[trains]]
    hashes = hash_rows(seed, "shots", log.user_ids[rows["user"]], rows["time"], article_ids)
    shots = np.zeros(len(events), dtype=np.int64)
    shots[trains] = pd.Series(hashes).groupby(rows["user"].to_numpy()).rank(method="first")
    return shots
