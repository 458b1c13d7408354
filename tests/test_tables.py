"""A site's own tables, however they were saved. The files are model-written."""

import csv
import json
import unicodedata
from pathlib import Path

import pandas as pd
import pytest

from recbole_xling import UserError
from tests.raw import (
    START,
    get_contents,
    get_follows,
    get_reposts,
    parse_log,
    to_records,
    write_lines,
    write_table,
)

TITLES = ["今天北京下雪了 🎉", "الطقس حار اليوم", '"Quoted" at the start, NA']
LONG_ID = 2**62 + 1
TABLES = {
    "articles": [
        {"article_id": "007", "title": TITLES[0], "published_at": START, "author_id": "NA"},
        {"article_id": "7", "title": TITLES[2], "published_at": None, "author_id": None},
    ],
    "events": [
        {"user_id": "b", "article_id": "007", "time": START + 9, "parent_user_id": LONG_ID},
        {"user_id": str(LONG_ID), "article_id": "007", "time": START + 5, "parent_user_id": None},
        {"user_id": "b", "article_id": "7", "time": START + 20, "parent_user_id": None},
    ],
    "follows": [{"user_id": "b", "follows_id": other} for other in ("NA", "NA", "b")],
}


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
def test_a_table_reads_the_same_in_every_kind_of_file(suffix):
    Path("raw").mkdir()
    for name, rows in TABLES.items():
        path, frame = Path("raw", f"{name}.{suffix}"), pd.DataFrame(rows, dtype=object)
        if suffix == "jsonl":
            write_lines(path, map(json.dumps, rows))
        elif suffix == "parquet":
            times = {"time": pd.to_datetime(frame["time"], unit="s")} if "time" in frame else {}
            frame.assign(**times).to_parquet(path)
        else:
            frame.to_csv(path, sep="," if suffix == "csv" else "\t", index=False)
    log = parse_log("table", Path("raw"))
    first = str(LONG_ID)
    assert get_reposts(log) == [(first, "007", 5, ""), ("b", "007", 9, first), ("b", "7", 20, "")]
    assert log.articles["title"].tolist() == [TITLES[0], TITLES[2]]
    assert log.articles["author_id"].tolist() == ["NA", ""]
    assert log.articles["published_at"].fillna(0).tolist() == [START, 0]
    assert get_follows(log) == [("b", "NA")]
    assert log.statistics.to_json()["follows"]["dropped"] == {"of oneself": 1, "listed before": 1}
    assert log.has_cascades


def write_events(*event_lines):
    write_table(Path("raw"), articles=[{"article_id": id_, "title": id_ * 3} for id_ in "abc"])
    write_lines(Path("raw/events.csv"), event_lines)
    return Path("raw")


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_table_with_unclicked_rows_has_impressions(with_ids):
    rows = [
        ("Impression ID", "user_id,article_id,time,clicked"),
        ("2", "u,c,2020-09-13T14:26:50+02:00,TRUE"),
        ("1", f"u,a,{START},0"),
        ("1", f"u,a,{START},1"),
        ("2", f"u,b,{START + 10}000,0"),
        ("1", "u,b,2020-09-13 12:26:40,false"),
    ]
    log = parse_log("table", write_events(*(",".join(row[not with_ids :]) for row in rows)))
    found = [(e["seconds"], e["history"], e["shown"], e["clicked"]) for e in to_records(log)]
    assert found == [(0, [], ["a", "b"], ["a"]), (10, ["a"], ["b", "c"], ["c"])]
    assert not log.has_cascades


def test_a_click_enters_the_history_when_it_happened_not_when_its_impression_did():
    rows = [(1, "a", 0, 0), (1, "b", 0, 0), (1, "a", 50, 1), (2, "c", 20, 0), (3, "c", 60, 0)]
    lines = [f"u,{id_},{article},{START + time},{label}" for id_, article, time, label in rows]
    log = parse_log("table", write_events("user_id,impression_id,article_id,time,clicked", *lines))
    found = [(event["seconds"], event["history"]) for event in to_records(log)]
    assert found == [(0, []), (20, []), (60, ["a"])]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["user_id,article,time"], "needs a column named article_id"),
        (["user_id,article_id,time", "", "u,a,01/02/2024"], "line 3: time is '01/02/2024'"),
        (["user_id,article_id,time", "u,a,20240201"], "line 2: time is '20240201'"),
        (["user_id,article_id,time", "u,a,202402011000"], "line 2: time is '202402011000'"),
        (["user_id,article_id,time", f"u;a;{START}"], "line 2: time is ''"),
        (["user_id,article_id,time", f"u,a,{START},1"], "line 2: 4 cells under 3"),
        (["user_id,article_id,time,clicked", f"u,a,{START},2"], "line 2: clicked is '2'"),
        (["user_id,article_id,time"], "no clicks"),
        (['"",' * 300 + '"a"'], "needs a column named user_id"),
        (["user_id,article_id,time", "u,a,9999-12-31"], "line 2: .* between 1970 and 2286"),
        ([], "needs a column named user_id. It is empty"),
        (
            ["Clicks in May", "who;what;when"],
            "Its columns are 'who', 'what', 'when'.*target_columns",
        ),
        (["user_id,User ID,article_id,time"], "has 2 columns for user_id"),
        (["user_id,article_id,time", "u,a,now"], "line 2: time is 'now'"),
        (["user_id,article_id,time", "u,a,2024-13-01"], "line 2: time is '2024-13-01'"),
        (["user_id,article_id,time", "u,a,1.6E+12"], "line 2: time is '1.6E"),
        (["user_id,article_id,time", "u,a,13/01/2024", "u,b,01/13/2024"], "line 3: time is"),
        (
            ["user_id;article_id;time", f"1,23457E+18;a;{START}"],
            "line 2: .* spreadsheet has rounded",
        ),
        (["user_id,article_id,time", f'"u,a,{START}', f"v,a,{START}"], "line 2: a quote is out of"),
        (["user_id,article_id,time", f"u,a.0,{START}"], "such as 'a.0'.* has ids like 'a'"),
    ],
)
def test_table_errors_name_the_line_and_cause(lines, message):
    with pytest.raises(UserError, match=message):
        parse_log("table", write_events(*lines))


MOMENTS = pd.to_datetime(["2024-02-01 08:00", "2024-02-01 13:05:09", "2024-02-03"], format="mixed")
EXPORT = {
    "articles": [
        ["article_id", "title", "published_at"],
        ["007", 'Snø, sludd, regn, storm; "verst" på år', MOMENTS[0]],
        ["NA", "Café åpner | Byen", MOMENTS[0]],
        ["9223372036854775809", "null", ""],
    ],
    "events": [
        ["user_id", "article_id", "time"],
        ["0042", "007", MOMENTS[1]],
        ["42", "NA", MOMENTS[1]],
        ["0042", "9223372036854775809", MOMENTS[2]],
    ],
}


def save_export(rows=list, time=str, text=str, encoding="utf-8", suffix="csv", **dialect):
    """EXPORT, after `rows` changed each table, `time` each timestamp and `text` each whole file."""
    directory = Path(f"export{len(list(Path().iterdir()))}")
    directory.mkdir()
    for name, table in EXPORT.items():
        cells = [[time(c) if isinstance(c, pd.Timestamp) else c for c in row] for row in table]
        path = directory / f"{name}.{suffix}"
        with path.open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream, **{"lineterminator": "\n"} | dialect).writerows(rows(cells))
        path.write_bytes(text(path.read_bytes().decode()).encode(encoding))
    return directory


def change_header(change):
    return lambda rows: [list(map(change, rows[0])), *rows[1:]]


WAYS = {
    "semicolons": {"delimiter": ";"},
    "tabs in a .csv": {"delimiter": "\t"},
    "tabs": {"delimiter": "\t", "suffix": "TSV"},
    "all quoted": {"delimiter": ";", "quoting": csv.QUOTE_ALL},
    "Excel": {"encoding": "utf-8-sig", "lineterminator": "\r\n"},
    "old Mac": {"lineterminator": "\r", "text": lambda text: unicodedata.normalize("NFD", text)},
    "blank rows": {"rows": lambda rows: [[], *rows[:2], [], ["  "], ["", "", ""], *rows[2:], []]},
    "title": {"text": lambda text: f'"Big" export, 1 May; all of article_id, title, time\n{text}'},
    "padded title": {"rows": lambda rows: [["Export", "", ""], ["", "", ""], *rows]},
    "Excel's hint": {"delimiter": ";", "text": lambda text: f"sep=;\n{text}"},
    "header's case": {"rows": change_header(str.upper)},
    "header's words": {"rows": change_header(lambda name: f" {name.replace('_', ' ').title()} ")},
    "header's humps": {"rows": change_header(lambda name: name.replace("_id", "Id"))},
    "line breaks": {"rows": lambda rows: [[c.replace(" å", "\r\nå") for c in r] for r in rows]},
    "unsorted": {"rows": lambda rows: [row[::-1] for row in (rows[0], *rows[:0:-1])]},
    "short rows": {"text": lambda text: text.replace("null,", "null")},
    "more columns": {
        "delimiter": ";",
        "rows": lambda rows: [[*rows[0], "Price, kr"], *([*r, "x" * 200_000] for r in rows[1:])],
    },
    "Z": {"time": lambda timestamp: f"{timestamp.isoformat()}Z"},
    "zone": {"time": lambda timestamp: timestamp.tz_localize("UTC").tz_convert("Asia/Kolkata")},
    "zone's name": {"time": lambda timestamp: f"{timestamp} UTC"},
    "RSS": {"time": lambda timestamp: f"{timestamp:%a, %d %b %Y %H:%M:%S} +0000"},
    "seconds": {"time": lambda timestamp: int(timestamp.timestamp())},
    "milliseconds": {"time": lambda timestamp: int(timestamp.timestamp() * 1000)},
    "microseconds": {"time": lambda timestamp: int(timestamp.timestamp() * 10**6)},
}


def test_ids_stay_text():
    log = parse_log("table", save_export())
    assert log.articles["id"].tolist() == ["007", "9223372036854775809", "NA"]
    assert log.articles["title"].tolist() == [EXPORT["articles"][row][1] for row in (1, 3, 2)]
    assert [(e["user"], *e["history"], *e["clicked"]) for e in to_records(log)] == [
        ("0042", "007"),
        ("42", "NA"),
        ("0042", "007", "9223372036854775809"),
    ]
    assert log.events["time"].tolist() == [1_706_792_709, 1_706_792_709, 1_706_918_400]


@pytest.mark.parametrize("way", WAYS)
def test_the_same_data_reads_the_same_however_it_was_saved(way):
    as_text = {"time": lambda timestamp: str(WAYS[way].get("time", str)(timestamp))}
    assert get_contents(parse_log("table", save_export(**WAYS[way] | as_text))) == get_contents(
        parse_log("table", save_export())
    )


@pytest.mark.parametrize(
    ("pattern", "order"),
    [
        ("%d/%m/%Y %H:%M:%S", "day_first"),
        ("%d.%m.%Y %H.%M.%S", "day_first"),
        ("%m/%d/%Y %I:%M:%S %p", "month_first"),
    ],
)
def test_day_or_month_first_is_asked_for_and_then_followed(pattern, order):
    directory = save_export(time=lambda timestamp: timestamp.strftime(pattern))
    with pytest.raises(
        UserError, match=r"line 2: .* day or the month first. Set target_date_order"
    ):
        parse_log("table", directory)
    log = parse_log("table", directory, target_date_order=order)
    assert get_contents(log) == get_contents(parse_log("table", save_export()))


@pytest.mark.parametrize("dates", [("1/2/2024 0:00", "13/2/2024"), ("2/1/2024", "2/13/2024 0:00")])
def test_a_day_above_twelve_settles_the_order(dates):
    directory = write_events("user_id,article_id,time", f"u,a,{dates[0]}", f"u,b,{dates[1]}")
    days = pd.to_datetime(parse_log("table", directory).events["time"], unit="s")
    assert days.astype(str).tolist() == ["2024-02-01", "2024-02-13"]


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1)])
def test_another_encoding_is_asked_for_and_then_followed(encoding, line):
    directory = save_export(encoding=encoding)
    with pytest.raises(UserError, match=f"line {line}: this is not UTF-8.*set target_encoding"):
        parse_log("table", directory)
    log = parse_log("table", directory, target_encoding=encoding)
    assert get_contents(log) == get_contents(parse_log("table", save_export()))


def test_own_column_names_are_mapped_for_all_files_or_for_one():
    names = {"title": "Overskrift", "user_id": "Læser", "article_id": "Sak", "time": "When"}
    directory = save_export(rows=change_header(lambda name: names.get(name, name).upper()))
    expected = get_contents(parse_log("table", save_export()))
    assert get_contents(parse_log("table", directory, target_columns=names)) == expected

    articles = directory / "articles.csv"
    articles.write_bytes(articles.read_bytes().replace(b"SAK", b"id"))
    names["articles.article_id"] = "ID"
    assert get_contents(parse_log("table", directory, target_columns=names)) == expected
    for mistake, message in (
        ({"clicked": "Klikk"}, "events.csv needs a column named Klikk"),
        ({"Overskrift": "title"}, "Our name comes first"),
    ):
        with pytest.raises(UserError, match=message):
            parse_log("table", directory, target_columns=names | mistake)


def test_a_name_for_all_files_is_not_preferred_to_our_own_without_asking():
    directory = write_events("id,user_id,article_id,time", f"b,u,a,{START}")
    with pytest.raises(UserError, match=r"has both 'id' and 'article_id'.*events.article_id"):
        parse_log("table", directory, target_columns={"article_id": "id"})
    log = parse_log("table", directory, target_columns={"events.article_id": "id"})
    assert to_records(log)[0]["clicked"] == ["b"]


def test_a_placeholder_is_a_publication_time_like_any_other():
    directory = write_events("user_id,article_id,time", f"u,a,{START}")
    lines = ["article_id,title,published_at", "a,A,0001-01-01T00:00:00", "b,B,9999-12-31"]
    write_lines(directory / "articles.csv", lines)
    published = parse_log("table", directory).articles["published_at"]
    assert published.tolist() == [-62_135_596_800, 253_402_214_400]


def test_rows_without_a_user_or_an_article_are_counted():
    rows = [f"u,a,{START}", f",a,{START}", f"u,,{START}", f"v,b,{START}", f"v,z,{START}"]
    dropped = {"no user": 1, "not on an article": 1, "no title": 1}
    counts = parse_log("table", write_events("user_id,article_id,time", *rows)).statistics.to_json()
    assert counts["events"] == {"read": 5, "kept": 2, "dropped": dropped}


def test_numbers_that_pandas_wrote_beside_gaps_still_match_and_the_first_version_counts():
    articles = {"article_id": [1, 1, 2], "title": ["A later", "First", "B"]}
    articles |= {"published_at": [START + 5, START, None], "author_id": [12, 12, None]}
    events = {"user_id": [12, 7], "article_id": [1, 1], "time": START + 9}
    log = parse_log("table", write_table(Path("raw"), articles=articles, events=events))
    assert log.articles["title"].tolist() == ["First", "B"]
    assert log.statistics.to_json()["events"]["dropped"] == {"by its author": 1}
