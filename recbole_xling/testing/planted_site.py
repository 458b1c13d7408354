"""A small simulated site whose clicks every kind of model can predict.

Each user clicks one topic. A topic has its own words and its own author, and its newer articles
are more popular. So titles, ids, authors, counts and age each carry a planted signal.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbole_xling.testing.random_encoder import write_random_encoder

TOPIC_COUNT, ARTICLES_PER_TOPIC, WORDS_PER_TOPIC = 6, 8, 3
USER_COUNT, IMPRESSIONS_PER_USER, TRAINING_IMPRESSIONS = 48, 12, 9
NEW_USER_COUNT, NEGATIVE_COUNT = 12, 3
START, INTERVAL = 1_700_000_000, 60
EVALUATION_START = START + TRAINING_IMPRESSIONS * USER_COUNT * INTERVAL
NEW_USER_PREFIX, NEW_ARTICLE_PREFIX = "new-user", "new-article"
"""These users and articles appear only in the evaluation period."""
ENCODER_SIZE = 64
PREFIXES = {"source": "s", "target": "t"}


def write_planted_sites(directory: Path) -> dict[str, Any]:
    """Write a source, a target, a word list and a random sentence encoder. Return the settings."""
    words = {
        domain: [
            f"{prefix}{topic}x{n}" for topic in range(TOPIC_COUNT) for n in range(WORDS_PER_TOPIC)
        ]
        for domain, prefix in PREFIXES.items()
    }
    settings: dict[str, Any] = {}
    for seed, domain in enumerate(PREFIXES):
        _write_tables(directory / domain, words[domain], np.random.default_rng(seed))
        settings |= {f"{domain}_format": "table", f"{domain}_path": str(directory / domain)}
    pairs = map("{} {}\n".format, words["source"], words["target"])
    (directory / "words.txt").write_text("".join(pairs), "utf-8")
    encoder = write_random_encoder(
        directory, [*words["source"], *words["target"]], ENCODER_SIZE, layers=1
    )
    return settings | {
        "source_language": "en",
        "target_language": "da",
        "translator": f"words:{directory / 'words.txt'}",
        "sentence_encoder": str(encoder),
        "data_path": str(directory / "atomic_files"),
        "evaluate_from": EVALUATION_START,
        "shots": "all",
        "source_users": 12,
    }


def translate_to_source(title: str) -> str:
    return title.replace(PREFIXES["target"], PREFIXES["source"])


def _write_tables(directory: Path, words: list[str], random: np.random.Generator) -> None:
    def build_article(article_id: str, topic: int, published_at: int) -> dict[str, Any]:
        topic_words = words[topic * WORDS_PER_TOPIC : (topic + 1) * WORDS_PER_TOPIC]
        return {
            "article_id": article_id,
            "title": " ".join(random.choice(topic_words, 3)),
            "category": f"category{topic}",
            "author_id": f"author{topic}",
            "published_at": published_at,
        }

    def sample_article(topic: int, sign: int) -> str:
        odds = np.exp(sign * 0.25 * np.arange(ARTICLES_PER_TOPIC))
        return f"a{topic % TOPIC_COUNT}n{random.choice(ARTICLES_PER_TOPIC, p=odds / odds.sum())}"

    articles = [
        build_article(f"a{topic}n{n}", topic, START - (ARTICLES_PER_TOPIC - n) * 3600)
        for topic in range(TOPIC_COUNT)
        for n in range(ARTICLES_PER_TOPIC)
    ]
    articles += [
        build_article(f"{NEW_ARTICLE_PREFIX}{n}", n, EVALUATION_START + n) for n in range(2)
    ]
    impressions = []
    for user in np.tile(np.arange(USER_COUNT), IMPRESSIONS_PER_USER):
        others = user + 1 + random.choice(TOPIC_COUNT - 1, NEGATIVE_COUNT, replace=False)
        negatives = [sample_article(topic, -1) for topic in others]
        impressions.append((f"user{user}", [sample_article(user, 1), *negatives]))
    new_articles = [article["article_id"] for article in articles[-2:]]
    for user in range(NEW_USER_COUNT):
        candidates = [new_articles[0], sample_article(user + 1, -1)]
        impressions.append((f"{NEW_USER_PREFIX}{user}", candidates))
        impressions.append((f"user{user}", [sample_article(user, 1), *new_articles]))
    events = [
        {
            "user_id": user_id,
            "article_id": article_id,
            "time": START + number * INTERVAL,
            "impression_id": number,
            "clicked": index == 0,
        }
        for number, (user_id, candidates) in enumerate(impressions)
        for index, article_id in enumerate(candidates)
    ]
    directory.mkdir(parents=True)
    pd.DataFrame(articles).to_csv(directory / "articles.csv", index=False)
    pd.DataFrame(events).to_csv(directory / "events.csv", index=False)
