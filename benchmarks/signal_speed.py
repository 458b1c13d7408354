"""How the time to index a site's traffic, and to look signals up in it, grows with the log."""

from time import perf_counter

import numpy as np
from tabulate import tabulate

from recbole_xling.live.adoption import Adoption
from recbole_xling.live.traffic import DAY, Traffic
from recbole_xling.utils.ragged import Ragged

EVENTS_PER_DAY, ARTICLES_PER_DAY, SHOWN, USER_COUNT = 10_000, 200, 10, 50_000
LOOKED_UP, BATCH = 100_000, 10_000


def simulate_traffic(days: int) -> Traffic:
    random, events = np.random.default_rng(0), days * EVENTS_PER_DAY
    times = np.sort(random.uniform(0, days * DAY, events))
    newest = np.repeat(times * ARTICLES_PER_DAY / DAY, SHOWN)
    articles = (newest - random.exponential(ARTICLES_PER_DAY / 2, len(newest))).clip(0)
    clicked = np.arange(len(newest)) % SHOWN == 0
    shown = Ragged([SHOWN] * events, article=articles.astype(np.int32), clicked=clicked)
    published = np.full(days * ARTICLES_PER_DAY, np.nan)
    return Traffic(times, random.integers(USER_COUNT, size=events), shown, published, True)


def main() -> None:
    rows = []
    for days in (2, 20, 200):
        traffic = simulate_traffic(days)
        events, view = traffic.shown.get_row_indices()[-LOOKED_UP:], Adoption(traffic)
        query = traffic.users[events], traffic.shown["article"][-LOOKED_UP:], traffic.times[events]
        start = perf_counter()
        view.signals(*(column[:1] for column in query))
        indexed = perf_counter()
        for first in range(0, LOOKED_UP, BATCH):
            view.signals(*(column[first : first + BATCH] for column in query))
        each = (perf_counter() - indexed) / LOOKED_UP * 1e6
        rows.append([f"{traffic.shown.offsets[-1]:,}", indexed - start, each])
    header = ["exposures", "seconds to index", "microseconds per candidate"]
    print(tabulate(rows, header, "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
