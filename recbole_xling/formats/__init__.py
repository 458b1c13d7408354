"""Each parser converts one provider's files into the common click log."""

from collections.abc import Callable
from dataclasses import dataclass

from recbole_xling.formats import adressa, ebnerd, mind, table, twitter, weibo
from recbole_xling.formats.builder import LogBuilder
from recbole_xling.formats.files import FileKind, RawFiles


@dataclass(frozen=True)
class FormatParser:
    name: str
    get_file_kind: Callable[[str], FileKind | None]
    """Returns the kind of the file at a path, or None if the parser doesn't use it."""
    parse_files: Callable[[RawFiles, LogBuilder], None]
    has_split: bool
    download: str


PARSERS = {
    "mind": FormatParser(
        "MIND",
        mind.get_file_kind,
        mind.parse_files,
        has_split=True,
        download="MINDsmall_train.zip and MINDsmall_dev.zip (or the MINDlarge pair) from "
        "https://msnews.github.io/",
    ),
    "adressa": FormatParser(
        "Adressa",
        adressa.get_file_kind,
        adressa.parse_files,
        has_split=False,
        download="one_week.tar.gz from https://reclab.idi.ntnu.no/dataset/",
    ),
    "ebnerd": FormatParser(
        "EB-NeRD",
        ebnerd.get_file_kind,
        ebnerd.parse_files,
        has_split=True,
        download="ebnerd_demo.zip (or ebnerd_small.zip or ebnerd_large.zip) from "
        "https://recsys.eb.dk/",
    ),
    "twitter": FormatParser(
        "Twitter15/16",
        twitter.get_file_kind,
        twitter.parse_files,
        has_split=False,
        download="rumdetect2017.zip from https://www.dropbox.com/s/7ewzdrbelpmrnxu/rumdetect2017.zip",
    ),
    "weibo": FormatParser(
        "Weibo",
        weibo.get_file_kind,
        weibo.parse_files,
        has_split=False,
        download="total.txt, root_content.txt and weibo_network.txt from "
        "https://aminer.org/Influencelocality",
    ),
    "table": FormatParser(
        "table",
        table.get_file_kind,
        table.parse_files,
        has_split=False,
        download="your site's export (articles.csv and events.csv)",
    ),
}
