import codecs
import csv
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from recbole_xling import UserError
from recbole_xling.formats import mind as mind_reader
from recbole_xling.formats.sample import UserSample
from tests.raw import (
    START,
    build_click,
    parse_log,
    to_records,
    write_adressa,
    write_ebnerd,
    write_lines,
    write_mind,
)

TITLES = {"N1": '"Quoted" start', "N2": 'An open " quote', "N3": "NA", "N4": ""}


@pytest.fixture
def mind():
    train = [
        ("U1", 50, ["N3", "N4", "N1"], ["N1", "N2", "N4"], ["N2"]),
        ("NA", 10, [], ["N1", "N2", "N3"], ["N1", "N3"]),
    ]
    return write_mind(Path("mind"), TITLES, train, [("U1", 90, ["N1"], ["N2", "N3"], ["N3"])])


@pytest.fixture
def ebnerd():
    train = [(7, 1, 50, [1, 2, 9], [2, 2]), (8, 2, 10, [1, 3], [1, 2])]
    histories = {1: [(3, 20), (9, 5), (1, 5), (2, 50)]}
    validation = ([(9, 1, 90, [1, 3], [3])], {1: [(2, 60)]})
    return write_ebnerd(
        Path("ebnerd"), {1: "Én", 2: "To", 3: "Tre"}, (train, histories), validation
    )


@pytest.fixture
def adressa():
    events = [
        {"eventId": 1, "userId": "a", "time": START, "url": "front page"},
        build_click("a", "x", 30, title="Edited later", profile=[{"item": "0", "groups": []}]),
        build_click(
            "b", "x", 10, title="Blå\ttittel", category1="nyheter|trondheim", author=["one"]
        ),
        build_click("a", "y", 30, publishtime="2020-09-13T12:26:40.000Z", author="two"),
        build_click("a", "y", 30),
    ]
    write_adressa(Path("adressa/one_week"), events)
    write_adressa(
        Path("adressa/one_week"), [build_click("a", "x", 80), build_click("a", "z", 90)], "20170102"
    )
    return Path("adressa")


def get_column(log, name):
    return [event[name] for event in to_records(log)]


def test_mind_keeps_impressions_histories_times_and_quotes(mind):
    log = parse_log("mind", mind)
    assert log.articles["title"].tolist() == ['"Quoted" start', 'An open " quote', "NA"]
    assert get_column(log, "user") == ["NA", "U1", "U1"]
    assert get_column(log, "id") == ["2", "1", "1"]
    assert get_column(log, "seconds") == [10, 50, 90]
    assert get_column(log, "history") == [[], ["N3", "N1"], ["N1"]]
    assert get_column(log, "shown") == [["N1", "N2", "N3"], ["N1", "N2"], ["N2", "N3"]]
    assert get_column(log, "clicked") == [["N1", "N3"], ["N2"], ["N3"]]
    assert log.events["held_out"].tolist() == [False, False, True]
    assert log.statistics.to_json()["candidates"] == {"dropped": {"no title": 1}}


def test_mind_times_are_twelve_hour_and_unpadded(mind):
    times = ["11/9/2019 12:53:12 AM", "11/9/2019 1:05:00 PM"]
    write_lines(mind / "train/behaviors.tsv", [f"1\tU\t{time}\t\tN1-1 N2-0" for time in times])
    midnight = pd.Timestamp("2019-11-09", tz="UTC").timestamp()
    assert (parse_log("mind", mind).events["time"][:2] - midnight).tolist() == [3192, 47_100]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_mind_saved_by_a_spreadsheet_reads_the_same(mind, quoting):
    clean = parse_log("mind", mind)
    for path in mind.rglob("*.tsv"):
        rows = [line.split("\t") for line in path.read_text().splitlines()]
        with path.open("w", newline="") as stream:
            csv.writer(stream, delimiter="\t", quoting=quoting, lineterminator="\r").writerows(rows)
    saved = parse_log("mind", mind)
    assert to_records(saved) == to_records(clean)
    assert saved.articles.equals(clean.articles)


def test_mind_saved_on_windows_reads_the_same(mind):
    clean = to_records(parse_log("mind", mind))
    for path in mind.rglob("*.tsv"):
        lines = reversed(path.read_bytes().splitlines())
        path.write_bytes(codecs.BOM_UTF8 + b"\r\n\r\n".join(lines) + b"\r\n\t\t\t\t\r\n")
    assert to_records(parse_log("mind", mind)) == clean


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"3,U1,11/9/2019 1:00:00 AM,,N1-1", "separated by tabs"),
        (b"3\tU1\t2019-11-09 01:00\t\tN1-1", "'2019-11-09 01:00' is not a time"),
        (b"3\tU1\t11/9/2019 1:00:00 AM\t\tN1 N2", "has no labels"),
        (b"3\tU\xe5\t11/9/2019 1:00:00 AM\t\tN1-1", "not UTF-8"),
    ],
)
def test_a_bad_mind_line_is_named(mind, line, message):
    path = mind / "train/behaviors.tsv"
    path.write_bytes(path.read_bytes() + line)
    with pytest.raises(UserError, match=rf"behaviors.tsv, line 3: .*{message}"):
        parse_log("mind", mind)


def test_mind_files_from_different_editions_are_refused(mind):
    write_lines(mind / "dev/news.tsv", [f"{id_}\ta\tb\tAnother story" for id_ in TITLES])
    with pytest.raises(UserError, match="one edition"):
        parse_log("mind", mind)
    write_lines(mind / "train/news.tsv", ["N77\ta\tb\tAnother story"])
    with pytest.raises(UserError, match="different editions"):
        parse_log("mind", mind, with_held_out=False)


def test_only_a_target_needs_the_dev_split(mind):
    shutil.rmtree(mind / "dev")
    assert len(parse_log("mind", mind, with_held_out=False).events) == 2
    with pytest.raises(UserError, match=r"no behaviors\.tsv of the dev"):
        parse_log("mind", mind)


def test_the_user_sample_ignores_order_and_chunks(monkeypatch):
    rows = [(f"U{n % 50}", n, [], ["N1", "N2"], ["N1"]) for n in range(150)]
    write_mind(Path("forward"), TITLES, rows, [])
    write_mind(Path("backward"), TITLES, rows[::-1], [])
    whole = parse_log("mind", Path("forward"), sample=UserSample(10, seed=1))
    monkeypatch.setattr(mind_reader, "CHUNK_ROWS", 7)
    chunked = parse_log("mind", Path("backward"), sample=UserSample(10, seed=1))
    reseeded = parse_log("mind", Path("forward"), sample=UserSample(10, seed=2))
    assert get_column(whole, "user") == get_column(chunked, "user") != get_column(reseeded, "user")
    assert len(set(get_column(whole, "user"))) == 10
    dropped = {"user not among source_users": 120}
    assert chunked.statistics.to_json()["events"] == {"read": 150, "kept": 30, "dropped": dropped}


def test_ebnerd_sorts_rows_drops_untitled_articles_and_cuts_histories(ebnerd):
    log = parse_log("ebnerd", ebnerd)
    assert get_column(log, "id") == ["8", "7", "9"]
    assert get_column(log, "seconds") == [10, 50, 90]
    assert get_column(log, "shown") == [["1", "3"], ["1", "2"], ["1", "3"]]
    assert get_column(log, "clicked") == [["1"], ["2"], ["3"]]
    assert get_column(log, "history") == [[], ["1", "3"], ["2"]]
    counts = log.statistics.to_json()
    assert counts["candidates"] == counts["history entries"] == {"dropped": {"no title": 1}}
    assert counts["clicks"] == {"dropped": {"article not shown": 1}}


def test_ebnerd_official_article_columns(ebnerd):
    path = ebnerd / "articles.parquet"
    published = pd.Timestamp(START, unit="s")
    extra = {"category_str": "sport", "published_time": published, "total_pageviews": 9.0}
    pd.read_parquet(path).assign(**extra).to_parquet(path)
    expected = {"id": "1", "title": "Én", "category": "sport", "published_at": START}
    no_author = {"author_id": "", "author": -1}
    assert parse_log("ebnerd", ebnerd).articles.iloc[0].to_dict() == expected | no_author


def test_bad_ebnerd_files_are_named(ebnerd):
    path = ebnerd / "train/behaviors.parquet"
    frame = pd.read_parquet(path)
    frame.drop(columns="article_ids_clicked").to_parquet(path)
    with pytest.raises(UserError, match="has no column article_ids_clicked"):
        parse_log("ebnerd", ebnerd)
    frame.assign(user_id=[1, None]).to_parquet(path)
    with pytest.raises(UserError, match="row 2: user_id is empty"):
        parse_log("ebnerd", ebnerd)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match=r"behaviors\.parquet can't be read"):
        parse_log("ebnerd", ebnerd)


def test_adressa_keeps_first_reads_with_strictly_earlier_histories(adressa):
    log = parse_log("adressa", adressa)
    assert get_column(log, "clicked") == [["x"], ["x"], ["y"], ["z"]]
    assert get_column(log, "history") == [[], [], [], ["x", "y"]]
    assert log.articles["title"].tolist() == ["Blå tittel", "Title y", "Title z"]
    assert log.articles["category"][0] == "nyheter|trondheim"
    assert log.articles["published_at"][1] == START
    dropped = {"not on an article with a title": 1, "article read before": 2}
    assert log.statistics.to_json()["events"] == {"read": 7, "kept": 4, "dropped": dropped}


def test_adressa_active1000_has_other_keys_and_nulls():
    blank = dict.fromkeys(["title", "documentId", "category", "publishtime", "activeTime"])
    visit = blank | {"eventId": 1, "userId": "a", "time": START}
    events = [visit, visit | {"documentId": "d", "title": "Tittel", "category": "sport"}]
    log = parse_log("adressa", write_adressa(Path("active1000"), events))
    assert log.articles[["id", "title", "category"]].values.tolist() == [["d", "Tittel", "sport"]]
    assert get_column(log, "clicked") == [["d"]]


@pytest.mark.parametrize("line", ['{"time": 1600000000, "title": "cut of', '{"userId": "a"}'])
def test_a_bad_adressa_line_is_named(adressa, line):
    write_lines(adressa / "one_week/20170103", ["", line])
    with pytest.raises(UserError, match="20170103, line 2: this is not an Adressa event"):
        parse_log("adressa", adressa)


@pytest.mark.parametrize("packing", ["zip", "gztar"])
@pytest.mark.parametrize("format_name", ["mind", "ebnerd", "adressa"])
def test_archives_read_as_their_directories_do(request, format_name, packing):
    directory = request.getfixturevalue(format_name)
    expected = to_records(parse_log(format_name, directory))
    for path in [path for path in directory.rglob("*") if path.is_file()]:
        path.with_name(f"._{path.name}").write_bytes(b"\x00\x05 a Mac's attributes")
    archive = Path(shutil.make_archive("downloads/data", packing, directory))
    assert to_records(parse_log(format_name, archive)) == expected
    assert to_records(parse_log(format_name, archive.parent)) == expected
    shutil.unpack_archive(archive, "downloads/data")
    assert to_records(parse_log(format_name, archive.parent)) == expected


def test_mind_comes_as_one_zip_per_split(mind):
    expected = to_records(parse_log("mind", mind))
    zips = [
        Path(shutil.make_archive(f"downloads/MINDsmall_{name}", "zip", mind / split))
        for name, split in (("train", "train"), ("dev", "dev"), ("test", "dev"))
    ]
    assert to_records(parse_log("mind", *zips[:2])) == expected
    assert to_records(parse_log("mind", Path("downloads"))) == expected
    shutil.copy(zips[0], "downloads/MINDlarge_train.zip")
    with pytest.raises(UserError, match=r"MINDlarge_train.*MINDsmall_train.*one edition"):
        parse_log("mind", Path("downloads"))


@pytest.mark.parametrize("packing", ["zip", "gztar"])
@pytest.mark.parametrize("lost_bytes", [4, 200])
def test_a_truncated_archive_is_an_error(adressa, packing, lost_bytes):
    archive = Path(shutil.make_archive("one_week", packing, adressa))
    archive.write_bytes(archive.read_bytes()[:-lost_bytes])
    with pytest.raises(UserError, match="damaged or incomplete"):
        parse_log("adressa", archive)


def test_archives_are_never_unpacked(adressa):
    Path("downloads").mkdir()
    with tarfile.open("downloads/week.tar.gz", "w:gz") as tar:
        tar.add(adressa / "one_week/20170101", "../escaped/20170101")
    before = set(Path().rglob("*"))
    assert len(parse_log("adressa", Path("downloads")).events) == 3
    assert set(Path().rglob("*")) == before
