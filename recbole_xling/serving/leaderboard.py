"""The prediction file that MIND's leaderboard takes, from its unlabelled test set."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched, chain
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
import pandas as pd

from recbole_xling.config.parsing import ParserOptions
from recbole_xling.formats import mind
from recbole_xling.formats.files import FileKind, InputFile, RawFiles
from recbole_xling.serving.catalogue import Catalogue
from recbole_xling.serving.recommender import Recommender
from recbole_xling.utils.errors import UserError
from recbole_xling.utils.files import write_atomically

PREDICTION_FILE = "prediction.txt"
LABEL = re.compile(r"-[01](?=\s|$)")
IMPRESSION_BATCH_SIZE = 4096


def write_predictions(
    recommender: Recommender,
    news: Path | None,
    behaviors: Path,
    output: Path,
    parser_options: ParserOptions,
) -> int:
    """Return the number of impressions.

    Each path is the file, or a directory or archive with it.
    """
    news = news or (behaviors.with_name(mind.NEWS) if _is_text(behaviors) else behaviors)
    if recommender.needs_events:
        raise UserError("This model ranks by the site's clicks, which MIND's test set hides.")
    frames: list[pd.DataFrame] = []
    _find_files(news, mind.NEWS, parser_options).visit_files(
        lambda m: frames.append(mind.read_news(m)), [FileKind(mind.NEWS)]
    )
    articles = frames[0].rename(columns={"id": "article_id"})
    catalogue = recommender.index(articles, target_columns={name: name for name in articles})
    count = 0

    def write_ranks(input_file: InputFile) -> None:
        nonlocal count
        rows = mind.iterate_behaviors(input_file)
        for chunk in batched(rows, IMPRESSION_BATCH_SIZE):
            _, ids, users, _, history_texts, candidate_texts = zip(*chunk, strict=True)
            histories = [str(text).split() for text in history_texts]
            candidates = [LABEL.sub("", str(text)).split() for text in candidate_texts]
            if not count:  # Early, since the whole file takes minutes.
                used = pd.Index(list(chain(*histories, *candidates))).unique()
                mind.validate_edition(used, articles["article_id"], input_file.label)
            for id_, ranks in zip(
                ids, _compute_ranks(catalogue, users, histories, candidates), strict=True
            ):
                stream.write(f"{id_} [{','.join(map(str, ranks))}]\n".encode())
            count += len(chunk)
        if not count:
            raise UserError(f"{input_file.label} has no impressions.")

    with _open_output(output) as stream:
        _find_files(behaviors, mind.BEHAVIORS, parser_options).visit_files(
            write_ranks, [FileKind(mind.BEHAVIORS)]
        )
    return count


def _is_text(path: Path) -> bool:
    return path.suffix.lower() in (".tsv", ".txt")


def _find_files(path: Path, kind: str, parser_options: ParserOptions) -> RawFiles:
    def get_file_kind(name: str) -> FileKind | None:
        return (
            FileKind(kind) if _is_text(path) or PurePosixPath(name).name.lower() == kind else None
        )

    return RawFiles([path], get_file_kind, True, parser_options)


def _compute_ranks(
    catalogue: Catalogue,
    users: tuple[object, ...],
    histories: list[list[str]],
    candidates: list[list[str]],
) -> Iterator[list[int]]:
    """Yield each candidate's rank, from 1. A candidate without a title is ranked last."""
    titled = [[id_ for id_ in ids if id_ in catalogue] for ids in candidates]
    for ids, scores in zip(candidates, catalogue.rank_many(histories, titled, users), strict=True):
        if len(scores) < len(ids):
            known = iter(scores)
            scores = np.array([next(known) if id_ in catalogue else -np.inf for id_ in ids])
        yield (np.argsort(-scores, kind="stable").argsort() + 1).tolist()


@contextmanager
def _open_output(output: Path) -> Iterator[IO[bytes]]:
    with write_atomically(output) as partial:
        if output.suffix.lower() == ".zip":
            with (
                zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive,
                archive.open(PREDICTION_FILE, "w") as input_file,
            ):
                yield input_file
        else:
            with partial.open("wb") as stream:
                yield stream
