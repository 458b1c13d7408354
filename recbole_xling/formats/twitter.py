"""Twitter15 and Twitter16: source_tweets.txt, and a tree of reposts for each post.

label.txt is not read. Its verdicts were reached after the posts had spread.
"""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

import pandas as pd

from recbole_xling.formats.builder import LogBuilder
from recbole_xling.formats.files import FileKind, InputFile, RawFiles
from recbole_xling.formats.limits import validate_title
from recbole_xling.formats.log import RowStatistics
from recbole_xling.formats.text import split_tab_fields
from recbole_xling.utils.errors import UserError, build_line_error

TEXTS, ROOT = "source_tweets.txt", "ROOT"
POST_ID = re.compile(r"[0-9]{1,19}")
NODE = r"\['([^']+)', '[^']+', '(-?[0-9]{1,9}(?:\.[0-9]+)?)'\]"
EDGE = re.compile(f"{NODE}->{NODE}")
ID_EPOCH_MS, ID_TIME_SHIFT = 1_288_834_974_657, 22


class Edge(NamedTuple):
    minutes: float
    user_id: str
    parent_user_id: str


def get_file_kind(path: str) -> FileKind | None:
    file = PurePosixPath(path.lower())
    if file.name == TEXTS:
        return FileKind(f"{TEXTS} of {file.parent.name}")
    if file.parent.name == "tree" and file.suffix == ".txt" and POST_ID.fullmatch(file.stem):
        return FileKind(f"tree of {file.parent.parent.name} {file.stem}")
    return None


def parse_files(files: RawFiles, builder: LogBuilder) -> None:
    texts: list[tuple[str, str]] = []
    authors: dict[str, str] = {}
    reposts: list[tuple[str, str, str, float]] = []

    def parse_file(input_file: InputFile) -> None:
        if input_file.kind.name.startswith(TEXTS):
            texts.extend(_parse_texts(input_file))
            return
        post = input_file.kind.name.rpartition(" ")[2]
        builder.statistics.count_read("trees", 1)
        if post in authors:
            builder.statistics.count_dropped("trees", "duplicate", 1)
        elif tree := _parse_tree(input_file, builder.statistics):
            authors[post], posted = tree[0], _get_posting_time(post)
            reposts.extend(
                (post, edge.user_id, edge.parent_user_id, posted + 60 * edge.minutes)
                for edge in tree[1]
            )

    files.visit_files(parse_file)
    if not texts:
        raise UserError(f"Found no posts in a {TEXTS} in {files.location}.")
    posts = pd.DataFrame(texts, columns=["id", "title"])
    # A post whose reposts are missing would only ever be a negative.
    with_tree = builder.statistics.apply_mask("articles", posts["id"].isin(authors), "no tree")
    builder.statistics.count_read("articles", int((~with_tree).sum()))
    ids = posts["id"][with_tree]
    builder.add_articles(
        posts[with_tree].assign(published_at=ids.map(_get_posting_time), author_id=ids.map(authors))
    )
    if reposts:
        columns = ["article_id", "user_id", "parent_user_id", "time"]
        builder.add_clicks(pd.DataFrame(reposts, columns=columns))


def _get_posting_time(post: str) -> float:
    return ((int(post) >> ID_TIME_SHIFT) + ID_EPOCH_MS) / 1000


def _parse_texts(input_file: InputFile) -> list[tuple[str, str]]:
    texts = []
    for number, line in input_file.iterate_lines():
        post, *text = split_tab_fields(line)
        if not (text and POST_ID.fullmatch(post)):
            raise build_line_error(
                input_file.label, number, "expected a post's id, a tab and its text."
            )
        texts.append((post, validate_title(" ".join(text), input_file.label, number)))
    return texts


def _parse_tree(input_file: InputFile, statistics: RowStatistics) -> tuple[str, list[Edge]] | None:
    """Return the post's author and its reposts, or None unless the tree has exactly one root."""
    matches = [EDGE.fullmatch(line.strip()) for _, line in input_file.iterate_lines()]
    edges = [Edge(float(match[4]), match[3], match[1]) for match in matches if match]
    roots = {edge for edge in edges if edge.parent_user_id == ROOT}
    if len(roots) != 1:
        statistics.count_dropped("trees", "malformed: no root, or several", 1)
        return None
    [root] = roots
    reposts = [edge for edge in edges if edge != root]
    possible = sorted(edge for edge in reposts if edge.minutes >= 0)

    unreadable, early = len(matches) - len(edges), len(reposts) - len(possible)
    statistics.count_read("events", len(reposts) + unreadable)
    statistics.count_dropped("events", "unreadable line", unreadable)
    statistics.count_dropped("events", "before its post", early)
    if unreadable:
        statistics.count_malformed("trees", "unreadable lines")
    elif early or root.minutes or edges[0] != root:
        statistics.count_malformed("trees", "misplaced root or negative delays")
    return root.user_id, possible
