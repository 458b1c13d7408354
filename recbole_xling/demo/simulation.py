"""Simulates two sites' users, and writes their logs in MIND's and Adressa's raw formats.

Each user has two favourite topics, and some topics draw more clicks than others on both sites. The
sites have no user or title in common.
"""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path

import numpy as np
import yaml
from filelock import FileLock

from recbole_xling.demo.cascades import simulate_cascades
from recbole_xling.utils.files import compute_file_digest, compute_short_digest, write_atomically

DEMO_PREFIX = "demo:"
PHRASES = Path(__file__).with_name("phrases.yaml")
MIND_START = datetime(2019, 11, 9, tzinfo=UTC)
ADRESSA_START = datetime(2017, 1, 1, tzinfo=UTC)
DAYS = 7
FAVOURITE_ODDS = 10


@dataclass(frozen=True)
class Article:
    id: str
    day: int
    topic: str
    english: str
    norwegian: str


def get_demo_path(location: str, parent: Path) -> Path:
    """`demo:mind`, `demo:adressa`, `demo:cascades` or `demo:translations.tsv`, under `parent`.

    The translations are those of both sites' articles.
    """
    version = compute_short_digest(
        list(map(compute_file_digest, [PHRASES, *sorted(PHRASES.parent.glob("*.py"))]))
    )
    directory = parent / f"simulated-{version}"
    parent.mkdir(parents=True, exist_ok=True)
    with FileLock(parent / f".{directory.name}.lock"):
        if not directory.exists():
            with write_atomically(directory) as partial:
                simulate(partial)
    return directory / location.removeprefix(DEMO_PREFIX)


def simulate(directory: Path, user_count: int = 600, seed: int = 0) -> None:
    random = np.random.default_rng(seed)
    titles = _generate_titles()
    articles = [
        Article(f"N{number + 1}", int(random.integers(DAYS)), *titles[row])
        for number, row in enumerate(random.permutation(len(titles)))
    ]
    english, norwegian = articles[::2], articles[1::2]
    _write_mind(
        directory / "mind", english, _sample_preferences(english, user_count, random), random
    )
    _write_adressa(
        directory / "adressa", norwegian, _sample_preferences(norwegian, user_count, random), random
    )
    translations = [f"{article.id}\t{article.norwegian}" for article in english]
    translations += [f"{row:040x}\t{article.english}" for row, article in enumerate(norwegian)]
    _write_lines(directory / "translations.tsv", translations)
    simulate_cascades(directory / "cascades", [(topic, title) for topic, title, _ in titles])


def _generate_titles() -> list[tuple[str, str, str]]:
    titles = []
    for topic, phrases in yaml.safe_load(PHRASES.read_bytes()).items():
        for subject, predicate in product(phrases["subjects"], phrases["predicates"]):
            parts = zip(subject.split(" | "), predicate.split(" | "), strict=True)
            english, norwegian = (" ".join(words) for words in parts)
            titles.append((topic, english, norwegian))
    return titles


def _sample_preferences(
    articles: list[Article], user_count: int, random: np.random.Generator
) -> np.ndarray:
    """Return each user's odds of clicking each article."""
    topics, topic_of = np.unique([article.topic for article in articles], return_inverse=True)
    favourite = random.random((user_count, len(topics))).argsort(axis=1) < 2
    appeal = np.linspace(1, 2, len(topics))
    return np.asarray((np.where(favourite, FAVOURITE_ODDS, 1) * appeal)[:, topic_of])


def _sample_by_odds(
    options: np.ndarray, odds: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    return random.choice(options, count, replace=False, p=odds[options] / odds[options].sum())


def _write_mind(
    directory: Path, articles: list[Article], preferences: np.ndarray, random: np.random.Generator
) -> None:
    days = np.array([article.day for article in articles])
    behaviors: dict[str, list[str]] = {"train": [], "dev": []}
    for user, odds in enumerate(preferences):
        read = _sample_by_odds(np.flatnonzero(days < 3), odds, int(random.integers(4, 16)), random)
        for day in random.integers(3, DAYS, size=5).tolist():
            candidates = random.choice(
                np.flatnonzero((days >= 3) & (days <= day)), 10, replace=False
            )
            [click] = _sample_by_odds(candidates, odds, 1, random)
            time = MIND_START + timedelta(days=day, seconds=int(random.integers(86_400)))
            lines = behaviors["dev" if day == DAYS - 1 else "train"]
            fields = [
                str(len(lines) + 1),
                f"U{user + 1}",
                f"{time.month}/{time.day}/{time.year} {time.hour % 12 or 12}:{time:%M:%S %p}",
                " ".join(articles[row].id for row in read),
                " ".join(f"{articles[row].id}-{int(row == click)}" for row in candidates),
            ]
            lines.append("\t".join(fields))
    news = [f"{a.id}\t{a.topic}\t{a.topic}\t{a.english}\t\t\t[]\t[]" for a in articles]
    for split, lines in behaviors.items():
        _write_lines(directory / split / "behaviors.tsv", lines)
        _write_lines(directory / split / "news.tsv", news)


def _write_adressa(
    directory: Path, articles: list[Article], preferences: np.ndarray, random: np.random.Generator
) -> None:
    days = np.array([article.day for article in articles])
    for day in range(DAYS):
        midnight = ADRESSA_START + timedelta(days=day)
        recent = np.flatnonzero((days == day) | (days == day - 1))
        events = []
        for user, odds in enumerate(preferences):
            for row in _sample_by_odds(recent, odds, int(random.integers(4)), random):
                published = ADRESSA_START + timedelta(days=articles[row].day)
                visit = {
                    "eventId": int(random.integers(2**31)),
                    "time": int(midnight.timestamp() + random.integers(86_400)),
                    "userId": f"cx:simulated:{user + 1}",
                }
                page = {
                    "id": f"{row:040x}",
                    "title": articles[row].norwegian,
                    "category1": articles[row].topic,
                    "publishtime": f"{published:%Y-%m-%dT%H:%M:%S}.000Z",
                }
                events += [visit, visit | page]  # the front page, then the article
        lines = [json.dumps(event, ensure_ascii=False) for event in events]
        _write_lines(directory / "one_week" / f"{midnight:%Y%m%d}", lines)


def _write_lines(path: Path, lines: list[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
