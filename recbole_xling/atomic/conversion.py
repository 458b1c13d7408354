"""Runs the stages from raw files to atomic files."""

import logging
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from recbole_xling.atomic.inputs import Inputs
from recbole_xling.atomic.manifest import write_manifest
from recbole_xling.atomic.traffic_file import DomainTraffic, build_domain_traffic, write_traffic
from recbole_xling.atomic.writer import write_atomic_files
from recbole_xling.config.resolved import Settings
from recbole_xling.formats import PARSERS
from recbole_xling.formats.builder import LogBuilder
from recbole_xling.formats.files import RawFiles
from recbole_xling.formats.log import ClickLog
from recbole_xling.formats.sample import UserSample
from recbole_xling.live.histories import extend_histories
from recbole_xling.split.protocol import (
    TooFewUsersError,
    format_iso_time,
    get_evaluation_start,
    split_clickless_target,
    split_source,
    split_target,
)
from recbole_xling.text.extension import ExtendedArticles, extend_articles
from recbole_xling.text.sentence_encoder import SentenceEncoder
from recbole_xling.utils.cache import TextCache
from recbole_xling.utils.errors import UserError
from recbole_xling.utils.files import write_atomically
from recbole_xling.utils.hardware import select_device

logger = logging.getLogger(__name__)


def read_log(
    format_name: str, files: RawFiles, sample: UserSample | None = None, needs_clicks: bool = True
) -> ClickLog:
    parser = PARSERS[format_name]
    logger.info("Reading %s from %s", parser.name, files.location)
    # Without impressions, every user's clicks are needed to tell which articles were live.
    builder = LogBuilder(
        sample if parser.has_split else None, files.parser_options.max_daily_clicks
    )
    parser.parse_files(files, builder)
    if needs_clicks and not builder.has_events:
        raise UserError(f"Found no clicks on articles in {files.location}.")
    log = builder.build_log(files.location)
    if log.articles.empty:
        raise UserError(f"Found no article with a title in {files.location}.")
    return log


def convert_dataset(directory: Path, settings: Settings, inputs: Inputs, cache: TextCache) -> None:
    device = select_device(settings.use_gpu, settings.gpu_id)
    source, target = (language or "" for language in settings.languages)
    directions = {"source": (source, target), "target": (target, source)}
    # Load the translators before parsing the logs, so that an invalid `translator` fails early.
    translators = {
        domain: choice.load(*directions[domain], device, cache, settings.show_progress)
        for domain, choice in inputs.translators.items()
    }
    target_log, evaluation_start = _split_target(settings, inputs.logs["target"])
    domain_logs = {"target": target_log}
    if settings.source_format != "none":
        domain_logs = {
            "source": _split_source(settings, inputs.logs["source"], target_log, evaluation_start),
            **domain_logs,
        }
    logs = {domain: domain_log.log for domain, domain_log in domain_logs.items()}
    traffic = {
        domain: domain_log.traffic
        for domain, domain_log in domain_logs.items()
        if domain_log.traffic
    }
    encoder = SentenceEncoder(settings.sentence_encoder, device, cache, settings.show_progress)
    extended = extend_articles(logs, translators, encoder, settings)

    with write_atomically(directory) as partial:
        partial.mkdir()
        write_atomic_files(partial, directory.name, logs, extended, settings.seed)
        if traffic:
            write_traffic(partial, traffic)
        manifest = {
            "settings": settings.get_conversion_values(),
            "inputs": inputs.fingerprints,
            "simulated": inputs.simulated,
            "sentence_encoder": {"name": encoder.name, "weights_sha256": encoder.digest},
            "evaluation_start": None
            if evaluation_start is None
            else format_iso_time(evaluation_start),
            "evaluation_start_seconds": evaluation_start,  # The ISO text is rounded.
            "rows": {domain: log.statistics.to_json() for domain, log in logs.items()},
            "extension": _count_extensions(extended),
        }
        write_manifest(partial, manifest)


class _DomainLog(NamedTuple):
    """The part of a full log that is kept, so that two full logs are never in memory at once."""

    log: ClickLog
    traffic: DomainTraffic | None
    all_articles: pd.DataFrame

    @classmethod
    def from_logs(cls, full_log: ClickLog, log: ClickLog, with_traffic: bool) -> Self:
        return cls(
            log,
            build_domain_traffic(full_log, log) if with_traffic else None,
            full_log.articles,
        )


def _split_target(settings: Settings, files: RawFiles) -> tuple[_DomainLog, float | None]:
    """Return the split target and its evaluation start, which is None if it has no clicks."""
    assert settings.target_format
    parser = PARSERS[settings.target_format]
    if parser.has_split and settings.evaluate_from:
        raise UserError(f"evaluate_from doesn't apply to {parser.name}, which has its own split.")
    needs_clicks = settings.target_format != "table"
    full_log = read_log(settings.target_format, files, needs_clicks=needs_clicks)
    if parser.has_split and not full_log.events["held_out"].any():
        raise UserError(f"The evaluation split in {files.location} is empty.")
    if not (needs_clicks or full_log.candidates["clicked"].any()):
        return _DomainLog.from_logs(
            full_log, split_clickless_target(full_log), settings.live_signals
        ), None
    evaluation_start = get_evaluation_start(full_log, settings)
    full_log = extend_histories(full_log) if settings.live_signals else full_log
    try:
        log = split_target(full_log, settings, evaluation_start)
    except TooFewUsersError as error:
        if needs_clicks:
            raise
        advice = "For a zero-shot model, set target_path to the articles file alone."
        raise UserError(f"{error}\n{advice}") from None
    return _DomainLog.from_logs(full_log, log, settings.live_signals), evaluation_start


def _split_source(
    settings: Settings, files: RawFiles, target: _DomainLog, evaluation_start: float | None
) -> _DomainLog:
    sample = None if settings.live_signals else UserSample(settings.source_users, settings.seed)
    full_log = read_log(settings.source_format, files, sample)
    # If the source is the target's own site, exclude the target's evaluation period from it.
    same_site = not full_log.articles.merge(target.all_articles, on=["id", "title"]).empty
    until = evaluation_start if same_site and evaluation_start else np.inf
    full_log = extend_histories(full_log) if settings.live_signals else full_log
    return _DomainLog.from_logs(
        full_log, split_source(full_log, settings, until), settings.live_signals
    )


def _count_extensions(extended: ExtendedArticles) -> dict[str, Any]:
    articles = extended.articles
    source = articles["domain"] == "source"
    return {
        "source_articles": int(source.sum()),
        "with_translation": int((articles["translation"][source] != "").sum()),
        "with_neighbour": int((extended.neighbours.lengths > 0).sum()),
        "known_target_articles": int((articles["known"] & ~source).sum()),
        "used_as_neighbour": len(np.unique(extended.neighbours["row"])),
    }
