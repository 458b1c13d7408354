"""Kills, two runs at once, full disks, wrong files and files beyond the limits."""

import errno
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from recbole_xling import UserError
from recbole_xling.formats import limits
from tests.raw import (
    START,
    build_click,
    parse_log,
    write_adressa,
    write_ebnerd,
    write_lines,
    write_mind,
    write_table,
)
from tests.runs import get_output_path, run

ROOT = Path(__file__).parent.parent
KILL_POINTS = [
    ("_encode_titles", 2),
    (".history", 0),
    ("os.rename .mind2mind", 0),
    ("os.rename .run.json", 0),
    ("_compute_loss", 5),
    ("os.rename .checkpoint", 1),
    ("open model.safetensors", 0),
    ("os.rename .result.json", 0),
]


def build_arguments(config, **changes):
    settings = config | {"data_path": "atomic_files", "source_users": 60} | changes
    return ["train", *(f"--{key}={value}" for key, value in settings.items())]


def read_outcome(directory):
    """Everything in a working directory's one run that must not depend on how it went."""
    [path] = directory.glob("runs/*/result.json")
    result = json.loads(path.read_bytes())
    epochs = [epoch | {"seconds": 0} for epoch in result["epochs"]]
    files = [path.with_name("scores.tsv"), *sorted(path.with_name("model").iterdir())]
    return result["test"], result["fingerprints"], epochs, [file.read_bytes() for file in files]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
@pytest.mark.slow
def test_killed_anywhere_the_same_command_resumes_to_the_same_result(config):
    points = [] if os.environ.get("KILL_AT_EVERY_POINT") else KILL_POINTS
    plan = json.dumps([build_arguments(config, epochs=3), points])
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-m", "tests.killing", plan], env=environment, check=True)
    killed, expected = list(Path().glob("killed*")), read_outcome(Path("whole"))
    assert len(killed) >= len(KILL_POINTS)
    for directory in killed:
        assert read_outcome(directory) == expected
        assert not list(directory.rglob("*.partial"))


@pytest.mark.slow
def test_two_runs_at_once_share_a_conversion_and_a_cache_but_no_results(config):
    command = [sys.executable, ROOT / "run_recbole_xling.py"]
    processes = [
        subprocess.Popen([*command, *build_arguments(config, epochs=1, seed=seed)[1:]])
        for seed in (1, 1, 2)
    ]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert len(list(Path("atomic_files").glob("mind2mind-*"))) == 2
    scores = [path.read_bytes() for path in Path("runs").glob("*/scores.tsv")]
    assert (len(scores), len(set(scores))) == (3, 2)


def test_resuming_never_takes_over_a_run_of_another_length(config):
    first = run(config, epochs=2)
    before = get_output_path(first, "result.json").read_bytes()
    assert len(run(config, epochs=1, resume=True)["epochs"]) == 1
    with pytest.raises(UserError, match="has trained 2 epochs"):
        run(config, epochs=1, resume=True, output_dir=first["config"]["output_dir"])
    assert get_output_path(first, "result.json").read_bytes() == before


@pytest.mark.parametrize("name", ["vectors.safetensors", "checkpoint", "model.safetensors"])
def test_a_full_disk_is_named_and_the_run_can_be_resumed(config, command, monkeypatch, name):
    write = Path.write_bytes

    def write_until_full(path, content):
        if name not in path.name:
            return write(path, content)
        write(path, content[:100])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    arguments = build_arguments(config, epochs=1, output_dir="run")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        status, printed = command(*arguments)
    assert (status, "could not be written: The disk is full" in printed) == (2, True)
    assert not [*Path().rglob("*.partial"), *Path().rglob("result.json")]
    assert command(*arguments, "--resume=True")[0] == 0
    assert Path("run/result.json").exists()


@pytest.mark.parametrize("kept_of_header", [0, 100])
def test_a_tar_that_stops_between_two_files_is_incomplete(kept_of_header):
    for day in ("20170101", "20170102"):
        write_adressa(Path("week"), [build_click("u", day, 1)], day)
    archive = Path(shutil.make_archive("packed", "tar", "week"))
    assert len(parse_log("adressa", archive).events) == 2
    with tarfile.open(archive) as tar:
        cut = tar.getmembers()[-1].offset + kept_of_header
    archive.write_bytes(archive.read_bytes()[:cut])
    with pytest.raises(UserError, match="damaged or incomplete"):
        parse_log("adressa", archive)


def test_a_zip_that_python_cannot_open_says_what_to_do():
    with zipfile.ZipFile("week.zip", "w") as archive:
        archive.writestr("20170101", "")
        archive.infolist()[0].compress_type = 9  # Deflate64, as Windows packs large files
    with pytest.raises(UserError, match="Unpack it first"):
        parse_log("adressa", Path("week.zip"))


def test_news_from_a_larger_edition_is_refused_though_most_ids_are_found():
    rows = [("U", n, [], [f"N{n}", f"N{n + 1}"], [f"N{n}"]) for n in range(400)]
    directory = write_mind(
        Path("mind"), {f"N{n}": "Other" for n in range(800) if n % 5}, rows, rows
    )
    with pytest.raises(UserError, match=r"81 of the 401 articles in mind/.*different editions"):
        parse_log("mind", directory)


def write_site(format_name, title="Title", candidates=2):
    shown, directory = list(range(candidates)), Path("site")
    titles = dict.fromkeys(shown, "Title") | {1: title}
    if format_name == "mind":
        return write_mind(directory, titles, *[[("U", 1, [], shown, [0])]] * 2)
    if format_name == "ebnerd":
        return write_ebnerd(directory, titles, *[([(1, 1, 1, shown, [0])], {1: [(0, 0)]})] * 2)
    if format_name == "adressa":
        return write_adressa(
            directory, [build_click("u", "a", 1), build_click("u", "b", 2, title=title)]
        )
    events = {"user_id": "u", "article_id": shown, "time": START, "clicked": [not n for n in shown]}
    articles = {"article_id": shown, "title": list(titles.values())}
    return write_table(directory, articles=articles, events=events)


@pytest.mark.parametrize("format_name", ["mind", "ebnerd", "adressa", "table"])
def test_titles_and_impressions_are_read_up_to_their_limits_and_refused_beyond(format_name):
    cases = [("title", lambda extra: "x" * (limits.MAX_TITLE_LENGTH + extra), "10,000 characters")]
    if format_name != "adressa":
        cases.append(
            ("candidates", lambda extra: limits.MAX_CANDIDATE_COUNT + extra, "10,000 candidates")
        )
    for key, size, message in cases:
        assert len(parse_log(format_name, write_site(format_name, **{key: size(0)})).events)
        shutil.rmtree("site")
        with pytest.raises(
            UserError, match=rf"site/.*, (line|article|impression) \d+: .*{message}"
        ):
            parse_log(format_name, write_site(format_name, **{key: size(1)}))
        shutil.rmtree("site")


@pytest.mark.parametrize(
    ("format_name", "name"),
    [("mind", "train/news.tsv"), ("adressa", "20170101"), ("table", "events.csv")],
)
def test_an_endless_line_is_refused_without_reading_it(format_name, name):
    directory = write_site(format_name)
    os.truncate(directory / name, 100 * limits.MAX_LINE_LENGTH)  # sparse, so it takes no room
    with pytest.raises(UserError, match=r"line \d: this line has more than 33,554,432"):
        parse_log(format_name, directory)


@pytest.mark.parametrize(
    "line",
    [
        "teacher: __import__('os').mkdir('made') or CrossNet",
        "epochs: !!python/object/apply:os.mkdir [made]",
        "t_cin: \"[__import__('os').mkdir('made')]\"",
        "target_columns: &loop {title: *loop}",
        "target_encoding: zlib",
    ],
)
def test_a_config_value_is_never_run(config, command, line):
    path = write_lines(Path("my.yaml"), ["model: KD_DAGFM", line])
    settings = {
        key: value for key, value in config.items() if key not in ("epochs", "config_files")
    }
    status, printed = command("train", config_files=path, **settings)
    assert (status, "my.yaml, line 2" in printed, Path("made").exists()) == (2, True, False)
