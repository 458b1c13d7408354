"""The default network: where it starts, and what it learns on simulated sites."""

from pathlib import Path

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from torch.nn.functional import normalize
from torch.testing import assert_close

from recbole_xling.models.xlingnrms.matching import compute_related_share
from recbole_xling.training.averaging import average_weights
from recbole_xling.training.trainer import ImpressionTrainer
from tests import planted
from tests.raw import DAY, write_mind
from tests.runs import build_untrained, run


@pytest.fixture(scope="module")
def multilingual(config, tmp_path_factory):
    """The settings with an encoder that knows the translations, apart from a language's offset."""
    encoder = SentenceTransformer(str(config["sentence_encoder"]), device="cpu")
    words = encoder[0].auto_model.get_input_embeddings().weight.data
    source, target = words[4 : 4 + len(planted.SHARED_WORDS)].chunk(2)
    target[:] = source + words[-1]
    directory = tmp_path_factory.mktemp("multilingual")
    encoder.save(str(directory))
    return config | {"sentence_encoder": directory}


def write_site_with_favourites(directory, site, topics):
    """Whatever they have read, all users click these topics."""
    random = np.random.default_rng(ord(site))
    titles = {
        f"{site}{topic}n{number}": f"{site}{topic}x{number % 3} {site}{topic}x{number // 3}"
        for topic in range(planted.TOPICS)
        for number in range(9)
    }
    others = [topic for topic in range(planted.TOPICS) if topic not in topics]

    def build_impression(user, day):
        drawn = [random.choice(topics), *random.choice(others, 3, replace=False)]
        shown = [f"{site}{topic}n{random.integers(9)}" for topic in drawn]
        return f"u{user}", day * DAY + user, random.choice(list(titles), 3), shown, shown[:1]

    train = [build_impression(user, 0) for user in range(150) for _ in range(4)]
    return write_mind(directory, titles, train, [build_impression(user, 1) for user in range(150)])


def test_the_related_share_is_that_of_a_plain_loop():
    torch.manual_seed(0)
    news = normalize(torch.randn(50, 6)).requires_grad_()
    histories = torch.randint(1, 50, (300, 7)) * (torch.arange(7) < torch.randint(8, (300, 1)))
    query_indices = torch.arange(300).repeat_interleave(torch.randint(9, (300,)))
    candidates = torch.randint(1, 50, query_indices.shape)

    def sum_relatedness(cosines):
        return torch.sigmoid(7 * (cosines - 0.35)).sum()

    def compute_reference(reads, candidate):
        padded = torch.cat([news[reads[reads != 0]] @ news[candidate], torch.zeros(5)])
        return (sum_relatedness(padded) / sum_relatedness(0 * padded)).log()

    expected = torch.stack(list(map(compute_reference, histories[query_indices], candidates)))
    shares = compute_related_share(news, histories, query_indices, candidates)
    assert_close(shares, expected)
    gradients = (torch.autograd.grad(values.sum(), news) for values in (shares, expected))
    assert_close(*gradients, rtol=1e-4, atol=1e-3)


def test_untrained_it_ranks_by_what_the_user_has_read(config):
    result = run(config, target_path=planted.write_familiar_site(Path("familiar")), epochs=0)
    assert result["test"]["auc"] > 0.9


def test_each_site_is_centred_on_its_own_articles_from_before_the_evaluation_start(multilingual):
    model, train, _, _ = build_untrained(multilingual)
    dataset, centring = train.dataset, model.model.news.centring

    def get_embeddings(documents):
        return model.model.get_item_features(documents)["sentence_embeddings"]

    for site in ("source", "target"):
        known = np.flatnonzero(
            dataset.data.get_domain_mask(site) & (dataset.data.items["known"] == 1)
        )
        offsets = get_embeddings(known) - centring.mean
        assert offsets.mean(dim=0).abs().max() < 1e-5
    source = model.model.variants.augmented
    translations = get_embeddings(model.model.variants.translation[source])
    assert torch.equal(translations, get_embeddings(source))


def test_appeal_comes_from_the_source_and_a_few_shots_overrule_it(multilingual):
    source = write_site_with_favourites(Path("source"), "s", [0, 1, 2])
    settings = multilingual | {"source_path": source, "source_weight": 1, "epochs": 6}
    alike, unlike = (
        settings | {"target_path": write_site_with_favourites(Path(name), "t", topics)}
        for name, topics in (("alike", [0, 1, 2]), ("unlike", [5, 6, 7]))
    )
    transferred = run(alike, shots=0)
    assert transferred["test"]["auc"] > transferred["untrained_valid"]["auc"] + 0.1
    assert run(alike, shots=0, appeal=False, correction=False)["test"]["auc"] < 0.6
    assert run(unlike, shots=0)["best_epoch"] == 0
    assert run(unlike, target_users=60)["test"]["auc"] > 0.75


def test_the_correction_carries_a_rule_that_similarity_does_not_know(multilingual):
    settings = multilingual | {"shots": 0, "epochs": 8, "pull_weight": 0.01}
    assert run(settings)["test"]["auc"] > 0.9
    assert run(settings, correction=False)["test"]["auc"] < 0.7


def test_the_prior_penalty_keeps_weights_near_their_start(config):
    def compute_penalty(pull_weight):
        torch.manual_seed(0)
        model, train, _, _ = build_untrained(config, pull_weight=pull_weight)
        ImpressionTrainer(train.dataset.config, model).fit(train, saved=False)
        return sum(part.compute_prior_penalty() for part in model.model.prior_modules)

    assert 0 < compute_penalty(10) < compute_penalty(0) / 2


def test_alignment_gains_nothing_by_making_all_embeddings_alike(config):
    network = build_untrained(config)[0].model
    distinct = torch.cat([torch.zeros(8, 48), torch.eye(8, 32)], dim=1)
    alike, all_eight = distinct[[0] * 8], torch.ones(8, dtype=torch.bool)
    assert network.compute_alignment_loss(distinct, distinct, all_eight) < 0.01
    assert network.compute_alignment_loss(alike, alike, all_eight).item() == pytest.approx(
        8 * np.log(8)
    )


def test_averaging_leaves_the_mean_of_the_steps():
    weight = torch.nn.Parameter(torch.zeros(1))
    optimizer, weight.grad = torch.optim.SGD([weight], lr=1), torch.tensor([-1.0])
    with average_weights(optimizer):
        for _ in range(4):
            optimizer.step()
    assert weight.item() == (1 + 2 + 3 + 4) / 4
    optimizer.step()
    assert weight.item() == 3.5


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_trains_the_default_network_with_live_signals(multilingual):
    settings = multilingual | {"live_signals": True, "enable_amp": False}
    on_cpu, on_gpu = run(settings), run(settings, use_gpu=True)
    assert on_gpu["untrained_valid"] == pytest.approx(on_cpu["untrained_valid"], abs=0.005)
    assert on_gpu["test"]["auc"] == pytest.approx(on_cpu["test"]["auc"], abs=0.05)
