"""Writes small logs in the providers' formats, and reads them back."""

import json
from datetime import UTC, datetime

import pandas as pd

from recbole_xling.atomic.conversion import read_log
from recbole_xling.formats import PARSERS
from recbole_xling.formats.files import RawFiles
from recbole_xling.registry.loading import load_settings

START = 1_600_000_000
HOUR, DAY = 3600, 86_400


def to_datetime(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).replace(tzinfo=None)


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def write_mind(directory, titles, train, dev):
    """Impressions are (user, seconds, history, shown, clicked)."""
    for split, impressions in (("train", train), ("dev", dev)):
        news = [f"{id_}\tnews\tsub\t{title}\t\t\t[]\t[]" for id_, title in titles.items()]
        write_lines(directory / split / "news.tsv", news)
        lines = [
            f"{number}\t{user}\t{to_datetime(seconds):%m/%d/%Y %I:%M:%S %p}\t{' '.join(history)}\t"
            + " ".join(f"{article}-{int(article in clicked)}" for article in shown)
            for number, (user, seconds, history, shown, clicked) in enumerate(impressions, 1)
        ]
        write_lines(directory / split / "behaviors.tsv", lines)
    return directory


def write_ebnerd(directory, titles, train, validation):
    """Splits are (impressions, histories): rows of (id, user, seconds, shown, clicked), and
    {user: [(article, seconds)]}."""
    directory.mkdir(parents=True)
    articles = {"article_id": list(titles), "title": list(titles.values())}
    pd.DataFrame(articles).to_parquet(directory / "articles.parquet")
    names = ["impression_id", "user_id", "impression_time"]
    names += ["article_ids_inview", "article_ids_clicked"]
    for split, (impressions, histories) in (("train", train), ("validation", validation)):
        (directory / split).mkdir()
        frame = pd.DataFrame(impressions, columns=names)
        frame["impression_time"] = frame["impression_time"].map(to_datetime)
        frame.to_parquet(directory / split / "behaviors.parquet")
        columns = {
            "user_id": list(histories),
            "article_id_fixed": [[id_ for id_, _ in reads] for reads in histories.values()],
            "impression_time_fixed": [
                [to_datetime(t) for _, t in reads] for reads in histories.values()
            ],
        }
        pd.DataFrame(columns).to_parquet(directory / split / "history.parquet")
    return directory


def build_click(user, article, seconds, **fields):
    event = {"eventId": seconds, "userId": user, "id": article, "time": START + seconds}
    return event | {"title": f"Title {article}"} | fields


def write_adressa(directory, events, day="20170101"):
    write_lines(directory / day, [json.dumps(event, ensure_ascii=False) for event in events])
    return directory


def parse_log(format_name, *paths, sample=None, with_held_out=True, **settings):
    parser_options = load_settings([], settings).get_parser_options("target")
    files = RawFiles(paths, PARSERS[format_name].get_file_kind, with_held_out, parser_options)
    return read_log(format_name, files, sample)


def to_records(log):
    """Each event as a dict of the raw files' ids."""
    ids = log.articles["id"].to_numpy()
    events = []
    for row, event in enumerate(log.events.itertuples()):
        shown = log.candidates.take([row])
        history = log.histories.take([event.history])["article"][: event.history_length]
        events.append(
            {
                "id": event.id,
                "user": log.user_ids[event.user],
                "seconds": event.time - START,
                "history": ids[history].tolist(),
                "shown": ids[shown["article"]].tolist(),
                "clicked": ids[shown["article"][shown["clicked"]]].tolist(),
                "split": getattr(event, "split", None),
            }
        )
    return events


def write_table(directory, **tables):
    """Each table is a list of dicts, or a DataFrame."""
    directory.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        pd.DataFrame(rows).to_csv(directory / f"{name}.csv", index=False)
    return directory


def get_reposts(log):
    """As (user, article, seconds, parent)."""
    parents = log.candidates.columns.get("parent", [-1] * len(log.events))
    return [
        (event["user"], *event["clicked"], event["seconds"], [*log.user_ids, ""][parent])
        for event, parent in zip(to_records(log), parents, strict=True)
    ]


def get_follows(log):
    return sorted(map(tuple, log.user_ids[log.follows]))


def get_contents(log):
    """All that a log says, for comparing two."""
    articles = log.articles.drop(columns="author").fillna(0).to_dict("records")
    return articles, to_records(log), get_follows(log)
