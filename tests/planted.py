"""Two simulated sites with no word in common, and a rule that must be learned.

A user whose history is about one topic clicks its partner topic. Similarity to the history is no
help, so a model beats chance on the target only by learning the rule and carrying it over.
"""

import numpy as np

from tests.raw import DAY, write_lines, write_mind

TOPICS, WORDS, ARTICLES_PER_TOPIC = 16, 3, 5
SHARED_WORDS = [f"{site}{t}x{w}" for site in "st" for t in range(TOPICS) for w in range(WORDS)]
LATE_WORD, UNSEEN_WORD = "late", "unseen"
VOCABULARY = [*SHARED_WORDS, LATE_WORD, UNSEEN_WORD, "The", "a", "på", "ny"]


def write_sites(directory, evaluation_seed=0):
    """`evaluation_seed` changes the target's evaluation period and nothing else."""
    write_site(directory / "source", "s", users=240)
    write_site(directory / "target", "t", users=200, evaluation_seed=evaluation_seed)
    pairs = [f"{word} t{word[1:]}" for word in SHARED_WORDS if word[0] == "s"]
    write_lines(directory / "words.txt", pairs)


def write_site(directory, site, users, evaluation_seed=0):
    titles = {}

    def add_articles(prefix, random, extra=""):
        for topic in range(TOPICS):
            for number in range(ARTICLES_PER_TOPIC):
                words = random.choice(WORDS, random.integers(2, 6))
                title = " ".join(f"{site}{topic}x{word}" for word in words)
                titles[f"{site}{prefix}{topic}n{number}"] = title + extra

    def sample_articles(prefix, topic, count, random):
        numbers = random.choice(ARTICLES_PER_TOPIC, count, replace=False)
        return [f"{site}{prefix}{topic % TOPICS}n{number}" for number in numbers]

    def generate_impressions(prefix, day, count, random):
        for user in range(users):
            history = sample_articles("old", user, 5, random)
            unrelated = [topic for topic in range(TOPICS) if topic // 2 != user % TOPICS // 2]
            for _ in range(count):
                topics = [user ^ 1, *random.choice(unrelated, 3, replace=False)]
                shown = [sample_articles(prefix, topic, 1, random)[0] for topic in topics]
                seconds = day * DAY + int(random.integers(DAY))
                yield f"{site}user{user}", seconds, history, random.permutation(shown), [shown[0]]

    early, late = np.random.default_rng(ord(site)), np.random.default_rng(evaluation_seed)
    add_articles("old", early)
    add_articles("new", late, f" {LATE_WORD}" * evaluation_seed)
    train = list(generate_impressions("old", 0, 5, early))
    write_mind(
        directory, titles, train, list(generate_impressions("new", 1, 2 + evaluation_seed, late))
    )


def write_familiar_site(directory, users=120, evaluation_seed=0):
    """Users keep to one topic's old articles, so ids alone tell what they will click.

    Each evaluation impression also shows an article that nobody has read.
    """
    topics, size = 6, 10
    titles = {
        f"t{topic}n{number}": f"t{topic}x{number % WORDS} t{topic}x{number // WORDS % WORDS}"
        for topic in range(topics)
        for number in range(size)
    }
    fresh = f"fresh{evaluation_seed}"
    titles[fresh] = LATE_WORD if evaluation_seed else "t9x0"
    early, late = np.random.default_rng(0), np.random.default_rng(evaluation_seed)
    train, dev = [], []
    for user in range(users):
        own = [f"t{user % topics}n{number}" for number in early.permutation(size)]
        for day, random, rows, extra in ((0, early, train, []), (1, late, dev, [fresh])):
            for click in random.permutation(own[6:])[: 4 - 2 * day]:
                others = [f"t{(user + n) % topics}n{random.integers(size)}" for n in (1, 2, 3)]
                shown = random.permutation([click, *others, *extra])
                rows.append((f"user{user}", day * DAY + user, own[:6], shown, [click]))
    return write_mind(directory, titles, train, dev)
