"""AUC of a model made from a target's articles alone, on the impressions of its 0-shot run."""

import numpy as np
import pandas as pd
from recbole.data import data_preparation
from tabulate import tabulate

from benchmarks.shared import DIRECTIONS, SEEDS, build_argument_parser, get_direction_flags, train
from recbole_xling import Recommender
from recbole_xling.atomic.store import ensure_converted
from recbole_xling.evaluation.metrics import compute_mean_metrics
from recbole_xling.recbole.adapter import build_config
from recbole_xling.recbole.dataset import CrossDomainDataset
from recbole_xling.recbole.loaders import ImpressionLoader
from recbole_xling.registry.loading import load_settings
from recbole_xling.serving.catalogue import Catalogue


def compute_auc(catalogue: Catalogue, loader: ImpressionLoader) -> float:
    """The catalogue's ids are the loader's item ids."""
    candidates = loader.candidates
    histories = loader.dataset.data.get_histories(loader.impressions)
    scores = catalogue.rank_many(histories, np.split(candidates["item"], candidates.offsets[1:-1]))
    return compute_mean_metrics(candidates.lengths, candidates["clicked"], np.concatenate(scores))[
        "auc"
    ]


def main() -> None:
    arguments, rows = build_argument_parser(__doc__).parse_args(), []
    for direction in DIRECTIONS:
        for seed in SEEDS:
            flags = get_direction_flags(direction, arguments) | {"seed": seed, "shots": 0}
            overrides = {key: value for key, value in flags.items() if key != "config_files"}
            settings = ensure_converted(load_settings([direction], overrides))
            dataset = CrossDomainDataset(config := build_config(settings))
            _, valid, test = data_preparation(config, dataset)

            directory = arguments.work / "no_clicks" / f"{direction}-{seed}"
            directory.mkdir(parents=True, exist_ok=True)
            on_target = dataset.data.get_domain_mask("target")
            early = dataset.data.items["title"][on_target & dataset.data.known_items]
            early.to_csv(directory / "articles.csv", index_label="article_id")
            flags |= {"target_format": "table", "target_path": directory / "articles.csv"}
            flags["target_language"] = settings.languages[1]
            for name, changes in (("untrained", {"epochs": 0}), ("trained on the source", {})):
                result = train(flags | changes | {"output_dir": directory / name})
                recommender = Recommender.load(directory / name / "model", flags["data_path"])
                catalogue = recommender.index(dataset.data.items["title"][on_target].to_dict())
                metrics = [
                    result["best_epoch"],
                    compute_auc(catalogue, valid),
                    compute_auc(catalogue, test),
                ]
                rows.append([direction, name, *metrics])
                print(*rows[-1], flush=True)
    table = pd.DataFrame(rows, columns=["task", "model", "epoch", "valid", "test"])
    means = table.groupby(["task", "model"], sort=False).mean().reset_index()
    print(tabulate(means, "keys", "github", floatfmt=".3f", showindex=False))


if __name__ == "__main__":
    main()
