"""What training achieves on the planted sites, and what it must not see."""

import pytest
import torch
from safetensors.torch import load_file

from recbole_xling.training.trainer import ImpressionTrainer
from tests import planted
from tests.runs import PAPER, build_untrained, get_output_path, run

ZERO_SHOT = PAPER | {"shots": 0, "epochs": 12, "stopping_step": 12}
MAX_CHANCE_AUC = 0.7
"""With eight pairs of topics, a model that has learned nothing can be above 0.5 by luck."""


@pytest.mark.parametrize(
    "method", [{}, {"alignment_weight": 0}, {"masking": False, "alignment_weight": 10}]
)
def test_zero_shot_transfer_learns_the_rule(config, method):
    assert run(config | ZERO_SHOT | method)["test"]["auc"] > 0.95


@pytest.mark.parametrize(
    "baseline", [{"source_format": "none"}, {"masking": False, "alignment_weight": 0}]
)
def test_without_a_source_or_a_bridge_the_rule_does_not_arrive(config, baseline):
    assert run(config | ZERO_SHOT | baseline)["test"]["auc"] < MAX_CHANCE_AUC


def test_a_few_shots_teach_the_target_only_model(config):
    result = run(config | PAPER, source_format="none", target_users=80, epochs=20, stopping_step=20)
    assert result["training"]["target"] == {"users": 80, "clicks": 320}
    assert result["test"]["auc"] > 0.95


def test_alignment_brings_pairs_closer_than_other_articles(config):
    def compute_pair_distance(alignment_weight):
        torch.manual_seed(0)
        model, train, _, _ = build_untrained(
            config | PAPER, masking=False, alignment_weight=alignment_weight, epochs=6
        )
        ImpressionTrainer(train.dataset.config, model).fit(train, saved=False)
        source = model.model.variants.augmented
        model.eval()
        originals, translations = (
            model.model.encode_in_batches(items, model.model.get_item_features)
            for items in (source, model.model.variants.translation[source])
        )
        distances = torch.cdist(originals, translations)
        return distances.diag().mean() / distances.mean()  # A collapse would not lower this.

    assert compute_pair_distance(10) < 0.5 * compute_pair_distance(0)


@pytest.mark.parametrize("recipe", [PAPER, {}, {"live_signals": True}])
def test_the_evaluation_period_has_no_effect_on_training(config, tmp_path, recipe):
    planted.write_sites(tmp_path, evaluation_seed=1)
    settings = config | recipe | {"similarity_threshold": -1, "top_k": 2}
    first, second = run(settings), run(settings, target_path=tmp_path / "target")
    assert first["test"]["impressions"] != second["test"]["impressions"]
    assert [epoch["loss"] for epoch in first["epochs"]] == [
        epoch["loss"] for epoch in second["epochs"]
    ]
    one, other = (
        load_file(get_output_path(result, "checkpoint.safetensors")) for result in (first, second)
    )
    [table] = (name for name in one if name.startswith("weights/") and "tokens" in name)
    assert len(other[table]) == len(one[table]) + 1  # the word that only new articles have
    other[table] = other[table][:-1]
    for name in (name for name in one if name.startswith("weights/")):
        assert torch.equal(one[name], other[name])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_learns_the_rule(config):
    result = run(config | ZERO_SHOT, use_gpu=True)
    assert result["device"].startswith("cuda")
    assert result["test"]["auc"] > 0.95


def test_one_seed_gives_one_result_from_raw_files_on(config):
    first, again, other = run(config), run(config, data_path="fresh"), run(config, seed=1)
    assert first["fingerprints"] == again["fingerprints"]
    for name in ("scores.tsv", "model/model.safetensors"):
        assert (
            get_output_path(first, name).read_bytes() == get_output_path(again, name).read_bytes()
        )
        assert (
            get_output_path(first, name).read_bytes() != get_output_path(other, name).read_bytes()
        )
