"""Simulated sites on which titles say nothing, and traffic says much.

Each article has a hidden appeal and a short life, and users tire of what they were shown.
"""

import numpy as np

from tests import planted
from tests.raw import DAY, HOUR, START, build_click, write_adressa, write_mind

DAYS, ARTICLES, SHOWN = 4, 96, 6
CUT = (DAYS - 1) * DAY


def simulate_traffic(site, impressions=1600, users=100, seed=0, tiring=0.3):
    """Titles, and impressions in time order as (user, seconds, history, shown, clicked)."""
    random = np.random.default_rng(seed)
    words = [word for word in planted.SHARED_WORDS if word[0] == site]
    ids = np.array([f"{site}{number}" for number in range(ARTICLES)])
    titles = {id_: " ".join(random.choice(words, 3)) for id_ in ids}
    appeal, seen = np.exp(1.5 * random.normal(size=ARTICLES)), np.zeros((users, ARTICLES))
    histories = [random.choice(ids[:8], 3, replace=False) for _ in range(users)]
    rows = []
    for seconds in np.sort(random.integers(DAYS * DAY // 60, size=impressions)) * 60:
        user, newest = random.integers(users), 16 + seconds * (ARTICLES - 16) // (DAYS * DAY)
        shown = newest - random.choice(16, SHOWN, replace=False)
        odds = appeal[shown] * tiring ** np.minimum(seen[user, shown], 1)
        chosen = random.choice(shown, p=odds / odds.sum())
        seen[user, shown] += 1
        rows.append((f"{site}user{user}", int(seconds), histories[user], ids[shown], [ids[chosen]]))
    return titles, rows


def write_site(directory, format_name, titles, rows):
    """With impressions as MIND, or only the clicks as Adressa. Returns the target's settings."""
    settings = {"target_format": format_name, "target_path": directory}
    if format_name == "mind":
        write_mind(
            directory, titles, *([r for r in rows if (r[1] >= CUT) == late] for late in (0, 1))
        )
        return settings
    events = [
        build_click(user, article, seconds, title=titles[article])
        for user, seconds, _, _, clicked in rows
        for article in clicked
    ]
    write_adressa(directory, events)
    return settings | {"evaluate_from": START + CUT}


def alter_from_time(rows, timestamp):
    """Other labels at `timestamp`, and other users, articles and labels after it."""
    later = [
        (u, s + HOUR, *rest)
        for u, s, *rest in simulate_traffic("t", 2500, seed=1)[1]
        if s > timestamp
    ]
    relabelled = [
        (user, seconds, history, shown, [next(id_ for id_ in shown if id_ not in clicked)])
        for user, seconds, history, shown, clicked in rows
        if seconds == timestamp
    ]
    return [row for row in rows if row[1] < timestamp] + relabelled + later
