"""Builds result.json, and formats the summaries of a run and of a conversion."""

from pathlib import Path
from typing import Any

import torch
from tabulate import tabulate

from recbole_xling.evaluation.metrics import METRICS
from recbole_xling.evaluation.scoring import ScoredImpressions
from recbole_xling.formats.log import CRAWLERS, format_crawlers, format_row_statistics
from recbole_xling.split.protocol import Split
from recbole_xling.training.provenance import compute_code_digest, get_versions
from recbole_xling.training.trainer import ImpressionTrainer
from recbole_xling.utils import processes
from recbole_xling.utils.files import parse_versioned_json

FORMAT_VERSION = 1
SIMULATED = "This data is simulated. Its figures are no evidence of accuracy."
LIVE = " and live signals, which are more than the few-shot budget"
NO_CLICKS = "The target has no clicks, so this is a zero-shot model, with no validation or test."
FEW_IMPRESSIONS = 100
BIASED_NEGATIVES = (
    "This data was converted by release 0.1.0, whose sampled negatives reveal the label. The "
    "metrics are too high. Convert the raw files again before you rely on them."
)


def build_result(trainer: ImpressionTrainer, test: ScoredImpressions) -> dict[str, Any]:
    training = trainer.training_data
    settings, manifest = trainer.settings, training.manifest
    return {
        "format_version": FORMAT_VERSION,
        "simulated": manifest["simulated"],
        "valid": trainer.best_valid_result,
        "test": test.compute_metrics() if len(test.scores) else None,
        "best_epoch": trainer.best_epoch,
        "untrained_valid": trainer.untrained,
        "training": {
            "source": training.count_users_and_clicks(Split.SOURCE),
            "target": training.count_users_and_clicks(Split.TRAIN),
        },
        **trainer.summarise_test(test.loader),
        "extension": manifest["extension"],
        CRAWLERS: {domain: rows.get(CRAWLERS, {}) for domain, rows in manifest["rows"].items()},
        "biased_negatives": training.has_biased_negatives,
        "config": settings.dump_resolved_values() | {"enable_amp": trainer.bfloat16},
        "device": str(trainer.device),
        "processes": processes.get_world_size(),
        "threads": torch.get_num_threads(),
        "versions": get_versions(),
        "fingerprints": {
            "inputs": manifest["inputs"],
            "atomic_files": manifest["files"],
            "code": compute_code_digest(),
        },
        "epochs": trainer.history,
    }


def read_result(path: Path) -> dict[str, Any]:
    return parse_versioned_json(path.read_bytes(), path, FORMAT_VERSION)


def format_run(result: dict[str, Any]) -> str:
    config, epoch = result["config"], result["best_epoch"]
    columns = [*METRICS, "impressions"]
    source, target = (
        "{clicks:,} clicks of {users:,}".format(**result["training"][domain])
        for domain in ("source", "target")
    )
    shots = config["shots"] if result["test"] else 0
    lines = [
        f"{config['model']} with {shots} shots{LIVE * config['live_signals']}.",
        f"Trained on {source} source users and {target} target users.",
    ]
    if result["test"]:
        rows = [[split, *(result[split][name] for name in columns)] for split in ("valid", "test")]
        table = tabulate(rows, ["", *columns], floatfmt=f".{config['metric_decimal_place']}f")
        chosen = f"epoch {epoch}" if epoch else "the untrained state"
        lines += [f"Validation chose {chosen}.", "", table, ""]
    else:
        lines.append(NO_CLICKS)
    if result["valid"] and result["valid"]["impressions"] < FEW_IMPRESSIONS:
        lines.append(
            "Validation has too few impressions to choose reliably. For more, set "
            + ("evaluate_from earlier." if shots == "all" else "shots=all or lower target_users.")
        )
    lines += [*result.get("notes", []), *result.get("warnings", [])]
    for domain, event_counts in result.get(CRAWLERS, {}).items():
        if event_counts:
            lines.append(f"{domain} {format_crawlers(event_counts)}")
    if result.get("biased_negatives"):
        lines.append(BIASED_NEGATIVES)
    if result["simulated"]:
        lines.append(SIMULATED)
    return "\n".join([*lines, f"The run's files are in {config['output_dir']}"])


def format_conversion(manifest: dict[str, Any]) -> str:
    rows = manifest["rows"]
    lines = [f"{domain} {line}" for domain in rows for line in format_row_statistics(rows[domain])]
    if manifest["extension"]["source_articles"]:
        lines.append(
            "Of {source_articles:,} source articles, {with_translation:,} have a translation and "
            "{with_neighbour:,} a neighbour, using {used_as_neighbour:,} of "
            "{known_target_articles:,} target articles.".format(**manifest["extension"])
        )
    return "\n".join(lines)
