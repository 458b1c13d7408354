"""Simulates reposts on a small microblog, and writes them in the table format.

A user chooses among the last day's posts. Each of IGNiteR's views has a signal that can be planted:
users have a favourite topic (title), prefer the authors in their own circle (diffusion), and share
a preference for each post that only its reposts reveal (adoption).
"""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

START, DAY, DAYS = 1_700_000_000, 86_400, 12
USER_COUNT, AUTHORS, CIRCLES, POSTS, REPOSTS = 250, 24, 6, 240, 4000
FOLLOW_COUNT = 5
SIGNALS = ("title", "diffusion", "adoption")
PREFERRED_ODDS, APPEAL_STD = 40, 1.5


def simulate_cascades(
    directory: Path, topic_titles: Sequence[tuple[str, str]], planted: Collection[str] = SIGNALS
) -> None:
    """`topic_titles` are pairs of a topic and a title. The first few users are the authors."""
    random = np.random.default_rng(0)
    topics, titles = np.array(topic_titles)[random.integers(len(topic_titles), size=POSTS)].T
    authors = random.integers(AUTHORS, size=POSTS)
    published = np.sort(random.integers(DAYS * DAY, size=POSTS))
    users = np.arange(AUTHORS + USER_COUNT)
    circles = users % CIRCLES
    signals = {
        "title": PREFERRED_ODDS ** (random.choice(np.unique(topics), (len(users), 1)) == topics),
        "diffusion": PREFERRED_ODDS ** (circles[:, None] == circles[authors]),
        "adoption": np.exp(APPEAL_STD * random.normal(size=POSTS)),
    }
    odds = np.ones((len(users), POSTS))
    for view in planted:
        odds *= signals[view]
    follows = CIRCLES * random.integers(len(users) // CIRCLES, size=(len(users), FOLLOW_COUNT))
    follows += circles[:, None]

    events, reposted = [], np.zeros(odds.shape, dtype=bool)
    for time in np.sort(random.integers(DAY, DAYS * DAY, size=REPOSTS)):
        user = random.integers(AUTHORS, len(users))
        weights = odds[user] * ~reposted[user] * ((time - DAY <= published) & (published < time))
        post = random.choice(POSTS, p=weights / weights.sum())
        parent = next((other for other in follows[user] if reposted[other, post]), authors[post])
        events.append((f"u{user}", f"p{post}", START + time, f"u{parent}"))
        reposted[user, post] = True

    tables = {
        "articles": pd.DataFrame(
            {
                "article_id": [f"p{post}" for post in range(POSTS)],
                "title": titles,
                "published_at": START + published,
                "author_id": [f"u{author}" for author in authors],
            }
        ),
        "events": pd.DataFrame(events, columns=["user_id", "article_id", "time", "parent_user_id"]),
        "follows": pd.DataFrame(
            [(f"u{user}", f"u{other}") for user in users for other in set(follows[user]) - {user}],
            columns=["user_id", "follows_id"],
        ),
    }
    directory.mkdir(parents=True)
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False, lineterminator="\n")
