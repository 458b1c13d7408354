"""EB-NeRD's clicks without its impressions, in Adressa's format: a real log of that kind."""

import json
from pathlib import Path
from typing import Any

from recbole_xling.atomic.conversion import read_log
from recbole_xling.formats import PARSERS
from recbole_xling.formats.files import RawFiles
from recbole_xling.split.protocol import format_iso_time


def write_clicks(ebnerd: Path, directory: Path) -> dict[str, Any]:
    """Returns the settings that make it the target, with EB-NeRD's own split."""
    log = read_log(
        "ebnerd", RawFiles([ebnerd], PARSERS["ebnerd"].get_file_kind, with_held_out=True)
    )
    clicks = log.candidates.where(log.candidates["clicked"])
    events, articles = (
        log.events.iloc[clicks.get_row_indices()],
        log.articles.iloc[clicks["article"]],
    )
    rows = zip(events.itertuples(), articles.itertuples(), strict=True)
    lines = [
        json.dumps(
            {
                "eventId": event.id,
                "time": event.time,
                "userId": log.user_ids[event.user],
                "id": article.id,
                "title": article.title,
            }
        )
        for event, article in rows
    ]
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "20230518").write_text("\n".join(lines), "utf-8")
    return {
        "target_format": "adressa",
        "target_path": directory,
        "target_language": "da",
        "evaluate_from": format_iso_time(log.events["time"][log.events["held_out"]].min()),
    }
