"""Writes simulated logs in each format, packed as its provider packs it.

Usage: python -m benchmarks.simulated_files FORMAT SHARE DIRECTORY
"""

import json
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from hashlib import sha1
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.simulated_log import DAY, START, WORDS, Shape, SimulatedLog
from recbole_xling.atomic.tables import to_list_array
from recbole_xling.formats import mind, twitter, weibo
from recbole_xling.testing.random_encoder import write_random_encoder
from recbole_xling.utils.files import write_atomically
from recbole_xling.utils.ragged import Ragged

CHUNK = 100_000
OTHER_EVENTS = 2.23
"""Adressa's events on pages without a title, for each on an article."""


def write_mind(log: SimulatedLog, directory: Path) -> None:
    entities = json.dumps([{"Label": "Name", "Type": "P", "WikidataId": "Q1", "Confidence": 1}] * 3)
    news = "".join(
        f"N{n}\tc{n % 18}\ts{n % 270}\t{title}\t{title * 2}\turl\t{entities}\t{entities}\n"
        for n, title in enumerate(log.titles)
    )
    for split, events in zip(("train", "dev"), _split_last_day(log), strict=True):
        path = directory / f"MINDlarge_{split}.zip"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("news.tsv", news)
            with archive.open("behaviors.tsv", "w", force_zip64=True) as stream:
                for rows in _split_chunks(log.random.permutation(events)):
                    shown, read = log.shown.take(rows), log.histories.take(log.users[rows])
                    labels = pc.if_else(shown["clicked"], "-1", "-0")
                    times = pd.to_datetime(log.times[rows], unit="s").strftime(mind.TIME_FORMAT)
                    fields = (
                        rows,
                        log.users[rows],
                        times,
                        _format_ids(read, ""),
                        _format_ids(shown, labels),
                    )
                    stream.write("".join(map("{}\tU{}\t{}\t{}\t{}\n".format, *fields)).encode())


def write_adressa(log: SimulatedLog, directory: Path) -> None:
    articles = [_format_adressa_article(n, title, log.random) for n, title in enumerate(log.titles)]
    users = [f"cx:{sha1(b'%d' % n).hexdigest()[:30]}" for n in range(log.shape.users)]
    visit = (
        '"city": "trondheim", "referrerHostClass": "direct", "region": "sor-trondelag", '
        '"sessionStart": false, "deviceType": "Mobile", "sessionStop": false, "country": "no"'
    )
    front_page = '"url": "http://example.org", "os": "Android"'
    with tarfile.open(directory / "one_week.tar.gz", "w:gz", compresslevel=3) as archive:
        for day in range(log.shape.days):
            path = directory / f"2017010{day + 1}"
            with path.open("w") as stream:
                for rows in _split_chunks(np.flatnonzero((log.times - START) // DAY == day)):
                    rows = rows.repeat(1 + log.random.poisson(OTHER_EVENTS, len(rows)))
                    pages = np.where(np.diff(rows, prepend=-1), log.shown["article"][rows], -1)
                    numbers = log.random.integers(2**31, size=len(rows))
                    columns = (pages, numbers, log.times[rows], log.users[rows])
                    stream.writelines(
                        f'{{{articles[page] if page >= 0 else front_page}, "eventId": {number}, '
                        f'"activeTime": {number % 200}, "time": {time}, "userId": "{users[user]}", '
                        f"{visit}}}\n"
                        for page, number, time, user in np.column_stack(columns).tolist()
                    )
            archive.add(path, f"one_week/{path.name}")
            path.unlink()


def write_ebnerd(log: SimulatedLog, directory: Path) -> None:
    articles = {"article_id": range(len(log.titles)), "title": log.titles}
    pq.write_table(pa.table(articles), directory / "articles.parquet")
    for split, rows in zip(("train", "validation"), _split_last_day(log), strict=True):
        shown, users = log.shown.take(rows), np.unique(log.users[rows])
        clicked, read = shown.where(shown["clicked"]), log.histories.take(users)
        behaviors = {
            "impression_id": rows,
            "user_id": log.users[rows],
            "impression_time": log.times[rows].astype("M8[s]"),
            "article_ids_inview": to_list_array(shown, shown["article"]),
            "article_ids_clicked": to_list_array(clicked, clicked["article"]),
        }
        read_at = (START - DAY + read.get_indices_within_rows()).astype("M8[s]")
        history = {
            "user_id": users,
            "article_id_fixed": to_list_array(read, read["article"]),
            "impression_time_fixed": to_list_array(read, read_at),
        }
        (directory / split).mkdir()
        for name, columns in (("behaviors", behaviors), ("history", history)):
            pq.write_table(pa.table(columns), directory / split / f"{name}.parquet")


def write_table(log: SimulatedLog, directory: Path) -> None:
    articles = {"article_id": range(len(log.titles)), "title": log.titles}
    events = {
        "user_id": log.users,
        "article_id": log.shown["article"],
        "time": pd.to_datetime(log.times, unit="s"),
    }
    for name, columns in (("articles", articles), ("events", events)):
        pd.DataFrame(columns).to_csv(directory / f"{name}.csv", index=False)


def write_twitter(log: SimulatedLog, directory: Path) -> None:
    texts = []
    with zipfile.ZipFile(directory / "rumdetect2017.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for article, posted, users, times in _iterate_cascades(log):
            post = (posted * 1000 + article % 1000 - twitter.ID_EPOCH_MS << 22) + article
            root = f"['a{article % 500}', '{post}', '0.0']"
            edges = [
                f"{root}->['{user}', '{post}', '{(time - posted) / 60:.2f}']"
                for user, time in zip(users, times, strict=True)
            ]
            lines = [f"['ROOT', 'ROOT', '0.0']->{root}", *edges]
            archive.writestr(f"twitter15/tree/{post}.txt", "\n".join(lines))
            texts.append(f"{post}\t{log.titles[article]}\n")
        archive.writestr(f"twitter15/{twitter.TEXTS}", "".join(texts))


def write_weibo(log: SimulatedLog, directory: Path) -> None:
    def format_times(times: np.ndarray) -> list[str]:
        return [time.replace("T", "-") for time in np.datetime_as_string(times.astype("M8[s]"))]

    with (
        (directory / weibo.CASCADES).open("w") as posts,
        (directory / weibo.TEXTS).open("w") as texts,
    ):
        for article, posted, users, times in _iterate_cascades(log):
            start, *times = format_times(np.append(posted, times))
            reposts = " ".join(map("{} {}".format, users, times))
            posts.write(f"{article} {start} {article % 500} {len(users)}\n{reposts}\n")
            texts.write(f"{article}\n{log.titles[article]}\n")


def write_encoder(_: SimulatedLog, directory: Path) -> None:
    """One with vectors of the default's size and no layers, and a word list to translate by."""
    write_random_encoder(directory, WORDS.tolist(), 768, layers=0)
    (directory / "words.txt").write_text("".join(map("{} {}\n".format, WORDS, WORDS[::-1])))


FORMATS = {
    # MIND-large's train and dev, and the Adressa week's events on articles.
    "mind": (write_mind, Shape(2_609_219, 900_000, 104_151, shown=23, history=18)),
    "adressa": (write_adressa, Shape(3_100_000, 700_000, 20_428)),
    "ebnerd": (write_ebnerd, Shape(2_500_000, 100_000, 50_000, shown=7, history=90)),
    "table": (write_table, Shape(2_500_000, 300_000, 50_000)),
    "twitter": (write_twitter, Shape(1_000_000, 700_000, 2_500)),
    "weibo": (write_weibo, Shape(2_500_000, 300_000, 30_000)),
    "encoder": (write_encoder, Shape(0, 0, 0)),
}


def _split_last_day(log: SimulatedLog) -> list[np.ndarray]:
    first = log.times.searchsorted(START + (log.shape.days - 1) * DAY)
    return np.split(np.arange(len(log.times)), [first])


def _split_chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) // CHUNK + 1)


def _format_ids(rows: Ragged, endings: pa.Array | str) -> list[str]:
    ids = pc.binary_join_element_wise("N", pa.array(rows["article"]).cast(pa.string()), endings, "")
    return pc.binary_join(to_list_array(rows, ids), " ").to_pylist()


def _format_adressa_article(number: int, title: str, random: np.random.Generator) -> str:
    profile = [
        {"item": word, "groups": [{"count": 1, "group": "concept", "weight": weight / 256}]}
        for word, weight in zip(
            random.choice(WORDS, 22), random.integers(256, size=22), strict=True
        )
    ]
    address = f"http://example.org/nyheter/2017/{title.replace(' ', '-')}-{number}.ece"
    fields = {"profile": profile, "url": address, "canonicalUrl": address, "title": title}
    fields |= {"id": sha1(b"a%d" % number).hexdigest(), "publishtime": "2016-12-31T17:13:57.000Z"}
    return json.dumps(fields | {"category1": f"nyheter|c{number % 50}"})[1:-1]


def _iterate_cascades(log: SimulatedLog) -> Iterator[tuple[int, int, np.ndarray, np.ndarray]]:
    """Each article that has reposts, its posting time, and its reposts' users and times."""
    for article, rows in pd.Series(log.times).groupby(log.shown["article"]).indices.items():
        yield int(article), int(log.times[rows[0]]) - 60, log.users[rows], log.times[rows]


def main(name: str, share: float, directory: Path) -> None:
    write, shape = FORMATS[name]
    directory.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(directory) as partial:
        partial.mkdir()
        write(SimulatedLog(shape.scale_by(share), seed=list(FORMATS).index(name)), partial)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), Path(sys.argv[3]))
