"""The users of Twitter15/16 and AMiner's Weibo files, on model-written files."""

import shutil
from pathlib import Path

import pytest

from recbole_xling import UserError
from tests.raw import START, get_follows, get_reposts, parse_log, write_lines

TITLES = ["今天北京下雪了 🎉", "الطقس حار اليوم", '"Quoted" at the start, NA']
FIRST, SECOND, THIRD = (str((START + n * 600) * 1000 - 1_288_834_974_657 << 22) for n in range(3))


def format_edge(parent, user, minutes, post=FIRST):
    above = ["ROOT", "ROOT", "0.0"] if parent == "ROOT" else [parent, post, "0.0"]
    return f"{above}->{[user, post, str(minutes)]}"


def write_twitter(directory):
    trees = {
        FIRST: [
            format_edge("ROOT", "1", 0.0),
            format_edge("1", "7", 1.5),
            format_edge("7", "8", 2.0),
            format_edge("1", "7", 9.0),
            format_edge("8", "1", 3.0),
        ],
        SECOND: [
            format_edge("2", "9", -4.0),
            format_edge("ROOT", "2", 0.0),
            format_edge("2", "7", 0.5),
        ],
        THIRD: [format_edge("ROOT", "1", 0.0), "['1', '", format_edge("1", "8", 1.0)],
        "4": [format_edge("1", "8", 1.0)],
    }
    texts = dict(zip(trees, [*TITLES, "A post whose tree has no root"], strict=True))
    for name, posts in (("twitter15", [FIRST, SECOND, "4"]), ("twitter16", [FIRST, THIRD])):
        write_lines(directory / name / "source_tweets.txt", [f"{p}\t{texts[p]}" for p in posts])
        for post in posts:
            write_lines(directory / name / "tree" / f"{post}.txt", trees[post])
    return directory


def test_twitter_trees_become_reposts_and_their_faults_are_counted():
    log = parse_log("twitter", write_twitter(Path("raw")))
    assert get_reposts(log) == [
        ("7", FIRST, 90, "1"),
        ("8", FIRST, 120, "7"),
        ("7", SECOND, 630, "2"),
        ("8", THIRD, 1260, "1"),
    ]
    assert log.articles["title"].tolist() == TITLES
    assert log.articles["author_id"].tolist() == ["1", "2", "1"]
    assert (log.articles["published_at"] - START).tolist() == [0, 600, 1200]
    counts = log.statistics.to_json()
    assert counts["trees"] == {
        "read": 5,
        "kept": 3,
        "dropped": {"duplicate": 1, "malformed: no root, or several": 1},
        "malformed": {"misplaced root or negative delays": 1, "unreadable lines": 1},
    }
    reasons = ["before its post", "unreadable line", "by its author", "article read before"]
    assert counts["events"] == {"read": 8, "kept": 4, "dropped": dict.fromkeys(reasons, 1)}
    assert counts["articles"]["dropped"] == {"no tree": 1, "listed before": 1}


@pytest.mark.parametrize("kind", ["zip", "xztar"])
def test_twitter_reads_the_same_from_an_archive_saved_on_windows(kind):
    expected = get_reposts(parse_log("twitter", write_twitter(Path("raw"))))
    for path in Path("raw").rglob("*.txt"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert (
        get_reposts(parse_log("twitter", Path(shutil.make_archive("packed", kind, "raw"))))
        == expected
    )


def test_twitter_errors_are_named():
    directory = write_twitter(Path("raw"))
    write_lines(directory / "twitter16/source_tweets.txt", ["6.56955E+17\tSaved by a spreadsheet"])
    with pytest.raises(UserError, match=r"source_tweets.txt, line 1: expected a post's id"):
        parse_log("twitter", directory)
    with pytest.raises(UserError, match=r"no posts in a source_tweets.txt"):
        parse_log("twitter", directory / "twitter15/tree")


WEIBO = {
    "total.txt": [
        "100 2020-09-13-20:26:40 1 4",
        "7 2020-09-13-20:27:40 8 2020-09-13-20:28:40 7 2020-09-13-21:00:00 9 2020-09-13-20:00:00 ",
        "200 2020-09-13-20:36:40 2 0",
        "",
        "300 2020-09-13-20:46:40 2 1",
        "8 2020-09-13-20:46:50 ",
    ],
    "root_content.txt": ["200", "", "100", TITLES[0], "300", "2012"],
    "weibo_network.txt": ["10\t3", "7\t2\t1\t0\t8\t1", "8\t1\t7\t1", "9\t0"],
}


def write_weibo(directory, **changes):
    directory.mkdir()
    for name, lines in WEIBO.items():
        text = "\r\n".join(changes.get(Path(name).stem, lines))
        (directory / name).write_bytes(text.encode("gb18030"))
    return directory


def test_weibo_files_become_reposts_and_follows():
    log = parse_log("weibo", write_weibo(Path("raw")))
    assert get_reposts(log) == [("7", "100", 60, ""), ("8", "100", 120, ""), ("8", "300", 1210, "")]
    assert log.articles["title"].tolist() == [TITLES[0], "2012"]
    assert log.articles["author_id"].tolist() == ["1", "2"]
    assert get_follows(log) == [("7", "1"), ("7", "8"), ("8", "7")]
    dropped = log.statistics.to_json()["events"]["dropped"]
    assert dropped == {"before its post": 1, "article read before": 1}


def test_weibo_chunks_may_end_anywhere(monkeypatch):
    expected = get_reposts(parse_log("weibo", write_weibo(Path("raw"))))
    monkeypatch.setattr("recbole_xling.formats.weibo.LINE_BATCH_SIZE", 1)
    assert get_reposts(parse_log("weibo", Path("raw"))) == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"total": ["7 2020-09-13-20:27:40"]}, "total.txt, line 1: expected `post time"),
        ({"total": [WEIBO["total.txt"][0], "7 yesterday"]}, "line 2: 'yesterday' is not a time"),
        ({"root_content": ["text first"]}, "root_content.txt, line 1: expected a post's id"),
        ({"weibo_network": ["1 1", "7 2 1 0"]}, "weibo_network.txt, line 2: expected a user"),
    ],
)
def test_weibo_errors_name_the_file_and_line(changes, message):
    with pytest.raises(UserError, match=message):
        parse_log("weibo", write_weibo(Path("raw"), **changes))
