"""Both sites' users in two dimensions, with and without masking and alignment."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from operator import itemgetter

import numpy as np
import torch

from recbole_xling.experiments.benchmark.runner import Run
from recbole_xling.models.components.shapes import deduplicate_items
from recbole_xling.persistence.model_directory import SavedModel
from recbole_xling.recbole.adapter import build_config
from recbole_xling.recbole.dataset import CrossDomainDataset
from recbole_xling.recbole.loaders import ImpressionLoader
from recbole_xling.registry.loading import restore_settings
from recbole_xling.registry.specs import NATIVE_SPECS
from recbole_xling.split.protocol import Split
from recbole_xling.training.run_directory import MODEL_DIRECTORY

USERS_PER_DOMAIN, NEIGHBOUR_COUNT = 1000, 10


class NoMapError(Exception):
    """Its message names the runs or files that the map needs."""


@dataclass(frozen=True)
class UserMap:
    title: str
    points: np.ndarray
    from_source: np.ndarray
    mixing: float
    """The share of each user's nearest users, before UMAP, who are of the other site."""


def build_user_maps(runs: Sequence[Run]) -> list[UserMap]:
    without, method = _select_pair(runs)
    try:
        from umap import UMAP
    except ImportError as error:
        raise NoMapError("It needs umap-learn: pip install 'recbole-xling[umap]'.") from error
    maps = []
    for run, name in ((without, "Without"), (method, "With")):
        settings, vectors = run.cell.settings, _compute_user_vectors(run)
        from_source = np.arange(len(vectors)) < len(vectors) // 2
        projection = UMAP(metric="cosine", init="pca", random_state=settings.seed, n_jobs=1)
        title = f"{name} the method: {run.cell.row}, {settings.shots} shots, seed {settings.seed}"
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            points = projection.fit_transform(vectors)
        maps.append(UserMap(title, points, from_source, compute_mixing(vectors, from_source)))
    return maps


def compute_mixing(vectors: np.ndarray, from_source: np.ndarray) -> float:
    units = torch.nn.functional.normalize(torch.from_numpy(vectors))
    neighbours = (units @ units.T).fill_diagonal_(-torch.inf).topk(NEIGHBOUR_COUNT).indices.numpy()
    return float((from_source[neighbours] != from_source[:, None]).mean())


def _select_pair(runs: Sequence[Run]) -> tuple[Run, Run]:
    """Return a run without a transfer method and one with it, on the same data.

    The pair whose other settings differ least is preferred, and then that with the most shots.
    """
    finished = [
        (run, run.result["config"])
        for run in runs
        if run.converted and run.result and run.result["training"]["source"]["clicks"]
    ]
    pairs = []
    for (baseline, baseline_config), (method, config) in product(finished, finished):
        spec = NATIVE_SPECS.get(config["model"])
        if (
            spec
            and spec.transfer_baseline == baseline_config["model"]
            and all(config[key] for key in spec.transfer_settings)
            and baseline.converted == method.converted
            and (baseline.cell.study, baseline.cell.shots) == (method.cell.study, method.cell.shots)
        ):
            agreement = sum(config.get(key) == value for key, value in baseline_config.items())
            pairs.append(
                ((agreement, len(method.cell.shots), method.cell.shots), (baseline, method))
            )
    if not pairs:
        names = (
            f"{name} and {spec.transfer_baseline}"
            for name, spec in NATIVE_SPECS.items()
            if spec.transfer_baseline
        )
        raise NoMapError(f"It needs runs of {', or '.join(names)} in one study.")
    return max(pairs, key=itemgetter(0))[1]


@torch.no_grad()
def _compute_user_vectors(run: Run) -> np.ndarray:
    """Return the vectors of some source users, then of equally many test users."""
    assert run.directory and run.converted and run.result
    if not (run.directory / MODEL_DIRECTORY).exists():
        raise NoMapError(f"It needs the {MODEL_DIRECTORY} directory of {run.directory.name}.")
    location = {"data_path": run.converted.parent, "dataset": run.converted.name, "use_gpu": False}
    config = build_config(restore_settings(run.result["config"] | location))
    dataset = CrossDomainDataset(config)
    data, random = dataset.data, np.random.default_rng(config["seed"])
    domains = []
    for split in (Split.SOURCE, Split.TEST):
        latest_first = data.clicks["impression_id"].numpy()[data.get_click_indices(split)][::-1]
        sampled = random.permutation(data.select_first_impression_per_user(latest_first))
        domains.append(sampled[data.get_histories(sampled)[:, 0] != 0][:USERS_PER_DOMAIN])
    count = min(map(len, domains))
    if count < NEIGHBOUR_COUNT:
        raise NoMapError(f"It needs {NEIGHBOUR_COUNT} users with a history in each domain.")

    adapter = config.model_class(config, dataset.build()[0]).eval()
    model = adapter.model
    model.load_state_dict(SavedModel.read(run.directory / MODEL_DIRECTORY).model.state_dict())
    loader = ImpressionLoader(config, dataset)
    batch = loader.build_batch(np.concatenate([part[:count] for part in domains]))
    queries = adapter.build_queries(batch)
    items, [rows] = deduplicate_items(queries.histories)
    return model.encode_users(
        queries, model.encode_in_batches(items, model.get_item_features), rows
    ).numpy()
