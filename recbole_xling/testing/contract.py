"""The behaviour that every model has to show, given the capabilities that its spec declares.

To test your own model, put a subclass in a pytest module:

    class TestWordBag(ModelContract):
        model = "word_bag:WordBag"
"""

import json
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from recbole.data.interaction import Interaction

from recbole_xling.config.spec import ModelSpec
from recbole_xling.registry.loading import load_settings
from recbole_xling.registry.specs import get_spec
from recbole_xling.serving.catalogue import Catalogue
from recbole_xling.serving.recommender import Recommender
from recbole_xling.testing import planted_site
from recbole_xling.training.pipeline import run
from recbole_xling.training.restoring import restore_run
from recbole_xling.utils.errors import UserError

MIN_AUC, TOLERANCE = 0.65, 1e-4
FAST_SETTINGS = {
    "embedding_size": 64,
    "epochs": 4,
    "learning_rate": 0.005,
    "train_batch_size": 64,
    "target_history": 8,
    "MAX_ITEM_LIST_LENGTH": 8,
    "title_length": 8,
    "enable_amp": False,
    "use_gpu": False,
    "show_progress": False,
    "state": "warning",
    "when family=nrms": {"n_heads": 4, "attention_size": 16, "train_batch_size": 16},
}
ID_TYPES = dict.fromkeys(["impression_id", "user_id", "item_id"], str)


@dataclass(frozen=True)
class TrainedRun:
    """A finished run on the planted site."""

    spec: ModelSpec
    site: Path
    directory: Path
    overrides: dict[str, Any]

    def train(self, **changes: Any) -> None:
        run(None, None, [self.site / "site.yaml"], self.overrides | changes)

    def read_scores(self) -> pd.DataFrame:
        return pd.read_csv(self.directory / "scores.tsv", sep="\t", dtype=ID_TYPES)

    def build_catalogue(self, model_directory: Path | None = None) -> Catalogue:
        if not self.spec.is_servable:
            pytest.skip("The spec has is_servable=False.")
        recommender = Recommender.load(model_directory or self.directory / "model")
        articles = pd.read_csv(self.site / "target/articles.csv")
        if load_settings([self.site / "site.yaml"], self.overrides).translates_target:
            articles["title"] = articles["title"].map(planted_site.translate_to_source)
        return recommender.index(articles, self.site / "target/events.csv")


class ModelContract:
    """Trains the model once on a small simulated site, and checks what every user relies on."""

    model: str
    """The value of `--model`."""
    settings: dict[str, Any] = {}
    """Overrides, for a model that needs more epochs or other sizes to learn the planted data."""

    @pytest.fixture
    def overrides(self) -> dict[str, Any]:
        return {"model": self.model, **self.settings}

    @pytest.fixture
    def trained(
        self, overrides: dict[str, Any], tmp_path_factory: pytest.TempPathFactory
    ) -> TrainedRun:
        return _train_once(json.dumps(overrides), tmp_path_factory.getbasetemp())

    def test_learns_planted_data(self, trained: TrainedRun) -> None:
        result = json.loads((trained.directory / "result.json").read_bytes())
        assert result["test"]["auc"] > MIN_AUC
        assert bool(result["epochs"]) == trained.spec.is_trainable
        assert bool(result["training"]["source"]["clicks"]) == trained.spec.trains_on_source

    def test_evaluates_unknown_users_with_empty_histories(self, trained: TrainedRun) -> None:
        scores = trained.read_scores()
        new_user_scores = scores["score"][
            scores["user_id"].str.startswith(planted_site.NEW_USER_PREFIX)
        ]
        assert len(new_user_scores) and np.isfinite(new_user_scores).all()

    def test_distinguishes_unknown_articles_if_it_declares_so(self, trained: TrainedRun) -> None:
        scores = trained.read_scores()
        new_articles = scores[scores["item_id"].str.startswith(planted_site.NEW_ARTICLE_PREFIX)]
        differences = new_articles.groupby("impression_id")["score"].agg(np.ptp)
        assert (differences.max() > 0) == trained.spec.ranks_unseen_items

    def test_a_loaded_checkpoint_predicts_the_evaluated_scores(self, trained: TrainedRun) -> None:
        _, model, _, _, _, test_data = restore_run(trained.directory)
        [batch] = test_data
        rows, items = batch["query_index"], batch["item_id"]
        queries = {name: batch[name] for name in batch if name not in ("query_index", "item_id")}
        pairs = Interaction(
            {name: column[rows] for name, column in queries.items()} | {"item_id": items}
        )
        expected = pytest.approx(
            trained.read_scores()["score"].to_numpy(), rel=TOLERANCE, abs=TOLERANCE
        )
        with torch.no_grad():
            assert model.predict(pairs).numpy() == expected
            assert model.full_sort_predict(Interaction(queries))[rows, items].numpy() == expected

    def test_a_resumed_run_ends_as_an_uninterrupted_one(
        self, trained: TrainedRun, tmp_path: Path
    ) -> None:
        trained.train(epochs=1, output_dir=tmp_path)
        trained.train(resume=True, output_dir=tmp_path)
        assert (tmp_path / "scores.tsv").read_bytes() == (
            trained.directory / "scores.tsv"
        ).read_bytes()

    def test_served_scores_equal_evaluated_scores(
        self, trained: TrainedRun, tmp_path: Path
    ) -> None:
        copy = Path(shutil.copytree(trained.directory / "model", tmp_path / "model"))
        assert {path.suffix for path in copy.iterdir()} == {".json", ".safetensors"}
        if not trained.spec.is_servable:
            with pytest.raises(UserError, match="can't rank plain titles"):
                Recommender.load(copy)
            return
        catalogue = trained.build_catalogue(copy)
        for (impression, user), rows in trained.read_scores().groupby(["impression_id", "user_id"]):
            now = planted_site.START + int(impression) * planted_site.INTERVAL
            served = catalogue.rank(None, rows["item_id"], user, now)
            assert served == pytest.approx(rows["score"].to_numpy(), abs=TOLERANCE)

    def test_serves_an_unknown_user_an_unknown_article_and_an_empty_history(
        self, trained: TrainedRun
    ) -> None:
        catalogue = trained.build_catalogue()
        catalogue.add({"added": "t0x0 s1x1 unknownword"})
        for history in ([], ["a0n0", "added", "not indexed"]):
            scores = catalogue.rank(history, ["added", "a1n1"], "unknown user")
            assert scores.shape == (2,) and np.isfinite(scores).all()

    def test_top_k_has_the_best_unread_articles(self, trained: TrainedRun) -> None:
        catalogue, k = trained.build_catalogue(), 3
        article_ids = pd.read_csv(trained.site / "target/articles.csv")["article_id"]
        clicks = pd.read_csv(trained.site / "target/events.csv").query("clicked")
        top = catalogue.top_k(["user0", "user1", "unknown user"], k)
        for user, rows in top.groupby("user_id"):
            history = set(clicks["article_id"][clicks["user_id"] == user])
            unread = article_ids[~article_ids.isin(history)]
            exact = pd.Series(catalogue.rank(None, unread, user), unread)
            for expected in (exact.nlargest(k), exact[rows["article_id"]]):
                assert rows["score"].tolist() == pytest.approx(expected.tolist(), abs=TOLERANCE)
            assert set(rows["because_id"]) <= history | {""}
        assert len(top) == 3 * k

    def test_an_explanation_is_the_history_item_that_adds_most(self, trained: TrainedRun) -> None:
        catalogue, history = trained.build_catalogue(), ["a0n0", "a1n1", "a2n2", "a3n3"]
        for row in catalogue.top_k({"unknown user": history}, k=2).itertuples():
            scores = {
                removed: catalogue.rank(
                    [id_ for id_ in history if id_ != removed], [row.article_id]
                )[0]
                for removed in ["", *history]
            }
            if row.because_id:
                assert scores[row.because_id] == pytest.approx(
                    min(map(scores.__getitem__, history)), abs=TOLERANCE
                )
            else:  # Without an explanation, the history must have no effect.
                assert np.ptp(list(scores.values())) < TOLERANCE


@cache
def _write_site_once(base_directory: Path) -> Path:
    site = Path(mkdtemp(prefix="contract-site-", dir=base_directory))
    settings = planted_site.write_planted_sites(site) | FAST_SETTINGS
    (site / "site.yaml").write_text(yaml.safe_dump(settings), "utf-8")
    return site


@cache
def _train_once(overrides_json: str, base_directory: Path) -> TrainedRun:
    overrides, site = json.loads(overrides_json), _write_site_once(base_directory)
    directory = Path(mkdtemp(prefix="run-", dir=site))
    trained = TrainedRun(get_spec(overrides["model"]), site, directory, overrides)
    trained.train(output_dir=directory)
    return trained
