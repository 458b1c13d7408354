"""The way that a GPU computes. Most of it is checked without one."""

from itertools import islice
from pathlib import Path

import pytest
import torch
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from recbole_xling.config.settings import GradientClipping
from recbole_xling.models.components import shapes
from recbole_xling.models.xlingnrms.variants import Variants
from recbole_xling.recbole import config as recbole_config
from recbole_xling.text.seq2seq import ModelTranslator
from recbole_xling.training import steps
from recbole_xling.training.averaging import average_weights
from recbole_xling.utils.cache import TextCache
from tests.runs import PAPER, build_untrained, read_scores, run
from tests.test_translation import write_opus_mt

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
RECIPES = [{}, PAPER | {"source_titles": "both"}, {"model": "NAML"}]


def compute_gradient(model, batch):
    model.zero_grad()
    sum(model.calculate_loss(batch)).backward()
    return parameters_to_vector(
        weight.grad for weight in model.parameters() if weight.requires_grad
    )


@pytest.fixture
def no_draws(monkeypatch):
    """Two devices, or two layouts, would draw different masks and pairs."""

    def get_fixed_pairs(variants, requested):
        items = variants.augmented[: len(requested)] * requested[: len(variants.augmented)]
        found = torch.stack([items, variants.translation[items]], dim=1)
        return shapes.select_rows(found, items != 0)

    monkeypatch.setattr(Variants, "sample_alignment_pairs", get_fixed_pairs)
    monkeypatch.setattr(
        Variants, "apply_masking", lambda variants, items: variants.translate(items)
    )
    return {"dropout_prob": 0, "source_titles": "original"}


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("batch_size", [2, 80])  # with fewer ids than there are, and with more
def test_fixed_shapes_give_the_gradients_of_packed_ones(
    config, recipe, batch_size, no_draws, monkeypatch
):
    model, train, _, _ = build_untrained(config | recipe | no_draws, train_batch_size=batch_size)
    batch = next(iter(train))
    packed = compute_gradient(model, batch)
    monkeypatch.setattr(shapes, "PACKING_DEVICES", set())
    assert_close(compute_gradient(model, batch), packed, rtol=1e-3, atol=1e-6)
    assert packed.norm() > 0.01


def test_fixed_shapes_sample_pairs_for_the_sources_clicks_only(config, monkeypatch):
    variants = build_untrained(config)[0].model.variants
    monkeypatch.setattr(shapes, "PACKING_DEVICES", set())
    pairs = variants.sample_alignment_pairs(torch.arange(10) < 7)
    drawn = pairs[pairs.any(dim=1)]
    assert (len(pairs), len(drawn)) == (20, 7)
    assert torch.equal(variants.translation[drawn[:, 0]], drawn[:, 1])


@pytest.mark.parametrize("recipe", RECIPES)
def test_sampling_and_a_step_need_no_value_from_the_device(config, recipe, monkeypatch):
    """The meta device has shapes but no values, so whatever would wait for a GPU fails on it."""
    monkeypatch.setattr(recbole_config, "get_local_device", lambda *_: torch.device("meta"))
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())
    model, train, _, _ = build_untrained(config | recipe)
    # The only synchronisation of an epoch.
    monkeypatch.setattr(steps, "_compute_finite_mean", lambda totals: totals)
    optimizer = torch.optim.SGD(model.to("meta").model.get_parameter_groups())
    trainer = steps.StepRunner(
        model.model, optimizer, GradientClipping(max_norm=1), torch.device("meta")
    )
    with average_weights(optimizer):
        totals = trainer.run_steps(islice(train, 2), model.calculate_loss)
    assert (totals.device.type, len(totals)) == ("meta", len(model.model.loss_names))


@needs_gpu
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 0.005), (True, 0.05)])
def test_a_gpu_gives_the_cpus_gradients(config, recipe, no_draws, bfloat16, tolerance):
    model, train, _, _ = build_untrained(config | recipe | no_draws)
    batch = next(iter(train))
    on_cpu = compute_gradient(model, batch)
    with torch.autocast("cuda", torch.bfloat16, enabled=bfloat16):
        on_gpu = compute_gradient(model.cuda(), batch.to("cuda"))
    assert (on_gpu.cpu() - on_cpu).norm() < tolerance * on_cpu.norm()


@needs_gpu
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_step_never_waits_for_the_gpu(config, recipe):
    model, train, _, _ = build_untrained(config | recipe, use_gpu=True)
    batches = iter(train)
    compute_gradient(model.cuda(), first := next(batches))
    torch.cuda.set_sync_debug_mode("error")
    try:
        later = compute_gradient(model, next(batches, first))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert later.isfinite().all()


@needs_gpu
@pytest.mark.parametrize("model", ["XLingNRMS", "LSTUR", "TDAR", "IGNiteR", "RecentCTR", "BPR"])
def test_a_run_on_a_gpu_starts_from_the_cpus_scores_and_trains(config, model):
    config = config | {"model": model}
    on_cpu, on_gpu = (run(config, epochs=0, use_gpu=use_gpu) for use_gpu in (False, True))
    assert (read_scores(on_gpu)["score"] - read_scores(on_cpu)["score"]).abs().max() < 0.01
    assert run(config, use_gpu=True)["device"] == "cuda:0"


@needs_gpu
def test_an_empty_gpu_id_runs_a_recbole_model_on_the_cpu(config):
    result = run(config, model="BPR", use_gpu=True, gpu_id="", show_progress=True)
    assert result["device"] == "cpu"


@needs_gpu
@pytest.mark.parametrize("recipe", [{}, PAPER])
def test_two_runs_on_a_gpu_give_the_same_scores(config, recipe):
    first, second = (run(config | recipe, use_gpu=True) for _ in range(2))
    assert first["epochs"][-1]["loss"] == second["epochs"][-1]["loss"]
    assert read_scores(first).equals(read_scores(second))


@needs_gpu
def test_a_gpu_gives_the_cpus_translations():
    directory, titles = write_opus_mt([">>dan<<"]), ["the storm", "the storm closes roads"]
    on_cpu, on_gpu = (
        ModelTranslator(directory, "en", "da", torch.device(device), TextCache(Path(device)))
        for device in ("cpu", "cuda")
    )
    assert on_gpu.model.device.type == "cuda"
    assert on_gpu.translate(["1", "2"], titles) == on_cpu.translate(["1", "2"], titles)
