"""The examples of docs/extending.md."""

import re
from pathlib import Path

from recbole_xling.formats import PARSERS, FormatParser
from tests import raw

ROOT = Path(__file__).parent.parent
GUIDE = (ROOT / "docs/extending.md").read_text("utf-8")
NEWS_MODEL, RECBOLE_MODEL, _, PARSER = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)


def test_the_models_are_those_of_the_tested_example():
    source = (ROOT / "examples/word_bag.py").read_text("utf-8")
    assert NEWS_MODEL in source
    assert RECBOLE_MODEL in source


def test_the_example_parser_parses_a_log(tmp_path, monkeypatch):
    exec(PARSER, module := {})
    parser = FormatParser("own", module["get_file_kind"], module["parse_files"], False, "")
    monkeypatch.setitem(PARSERS, "own", parser)
    lines = [f"u\tb\t{raw.START + 5}\tSecond", f"u\ta\t{raw.START}\tFirst"]
    raw.write_lines(tmp_path / "log/clicks.txt", lines)
    events = raw.to_records(raw.parse_log("own", tmp_path / "log"))
    assert [(event["history"], event["clicked"]) for event in events] == [
        ([], ["a"]),
        (["a"], ["b"]),
    ]
