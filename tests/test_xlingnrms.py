"""The parts of training: batches, masking and the loss."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from benchmarks.plain import encode_padded, pool_padded
from recbole_xling.evaluation.scoring import score_impressions
from recbole_xling.split.protocol import Split
from tests.runs import PAPER, build_untrained

WITH_NEIGHBOURS = {"similarity_threshold": -1, "top_k": 2}


def get_clicks(loader, split):
    clicks = loader.dataset.inter_feat[loader.dataset.data.get_click_indices(split)]
    columns = (clicks[name].tolist() for name in ("user_id", "impression_id", "item_id"))
    return set(zip(*columns, strict=True))


def test_shots_limit_each_users_clicks_and_leave_the_test_set_alone(config):
    loaders = {shots: build_untrained(config, shots=shots)[1:] for shots in (0, 2, 4)}
    clicks = {shots: get_clicks(train, Split.TRAIN) for shots, (train, _, _) in loaders.items()}
    assert set() == clicks[0] < clicks[2] < clicks[4]
    for shots in (2, 4):
        assert list(Counter(user for user, _, _ in clicks[shots]).values()) == [shots] * 20
    assert get_clicks(loaders[0][2], Split.TEST) == get_clicks(loaders[4][2], Split.TEST)


def test_an_epoch_is_every_training_click_once(config):
    _, train, _, _ = build_untrained(config)
    batches = list(train)
    assert [int(batch["from_source"].sum()) for batch in batches] == [80] * 15
    assert {int((~batch["from_source"]).sum()) for batch in batches} == {5, 6}
    seen = torch.cat([batch["item_id"] for batch in batches])
    assert torch.equal(seen.sort().values, train.dataset.inter_feat["item_id"].sort().values)


def test_negatives_come_evenly_from_the_impression_and_repeat_only_if_they_must(config):
    _, train, _, _ = build_untrained(config)
    shown = train.dataset.data.candidates.take([1])
    negatives = set(shown["item"][~shown["clicked"]].tolist())
    impressions = np.ones(3000, dtype=int)
    pairs = Counter(map(frozenset, train.sampler.sample_by_key_ids(impressions, 2).tolist()))
    assert all(len(pair) == 2 and pair < negatives for pair in pairs)
    assert list(pairs.values()) == pytest.approx([1000] * 3, abs=90)
    assert all(
        set(row) == negatives for row in train.sampler.sample_by_key_ids(impressions, 4).tolist()
    )


def test_target_history_keeps_the_most_recent_reads_of_target_users_only(config):
    whole, short = (next(iter(build_untrained(config, target_history=n)[1])) for n in (50, 2))
    source = whole["from_source"]
    assert torch.equal(short["item_id_list"][source], whole["item_id_list"][source])
    assert torch.equal(short["item_id_list"][~source][:, :2], whole["item_id_list"][~source][:, 3:])
    assert not short["item_id_list"][~source][:, 2:].any()


@pytest.mark.parametrize(
    ("changes", "rates"),
    [
        (WITH_NEIGHBOURS, [1 / 3, 1 / 3, 1 / 6, 1 / 6]),
        (WITH_NEIGHBOURS | {"translator": "none"}, [1 / 2, 0, 1 / 4, 1 / 4]),
        ({}, [1 / 2, 1 / 2, 0]),
    ],
)
def test_masking_samples_each_variant_at_the_right_rate(config, changes, rates):
    model, train, _, _ = build_untrained(config, **changes)
    variants = model.model.variants
    torch.manual_seed(0)
    drawn = variants.apply_masking(torch.ones(60_000, dtype=torch.long))
    options = [1, variants.translation[1], *variants.neighbours[1]]
    assert [float((drawn == option).float().mean()) for option in options] == pytest.approx(
        rates, abs=0.01
    )
    translation = train.dataset.data.get_tokens(30, "translation")[1]
    assert variants.documents[variants.translation[1]].tolist() == translation.tolist()
    others = torch.tensor(np.flatnonzero(train.dataset.data.items["item_domain"] != "source"))
    assert torch.equal(variants.apply_masking(others), others)


@pytest.mark.parametrize("masking", [True, False])
def test_masks_are_sampled_at_each_step_and_only_for_the_source(config, masking):
    model, train, _, _ = build_untrained(config | PAPER, masking=masking, dropout_prob=0)
    batch = next(iter(train))
    first, second = model.calculate_loss(batch), model.calculate_loss(batch)
    assert torch.isclose(first.source, second.source, rtol=1e-6) != masking
    assert_close(first.target, second.target)


def test_an_epochs_losses_add_up_to_equation_five(config):
    weights = {"alignment_weight": 0.7, "source_weight": 0.3, "masking": False, "dropout_prob": 0}
    torch.manual_seed(0)
    model, train, _, _ = build_untrained(config | PAPER, similarity_threshold=-1, **weights)
    variants, batches = model.model.variants, list(train)
    with torch.no_grad():
        totals = 80 * torch.tensor([model.calculate_loss(batch) for batch in batches]).sum(dim=0)
        news = encode_padded(model.model.news, variants.documents)
        ranking = torch.zeros(2)
        for batch in batches:
            history = batch["item_id_list"]
            users = pool_padded(model.model.user.pool, news[history], history != 0)
            click = (news[batch["item_id"]] * users).sum(-1).exp()
            others = (news[batch["neg_item_id"]] * users[:, None]).sum(-1).exp().sum(-1)
            ranking.index_add_(0, batch["from_source"].long(), -(click / (click + others)).log())
    source = variants.augmented
    alignment = sum(
        (news[source] - news[other]).square().mean(dim=1).sum()
        for other in (variants.neighbours[source, 0], variants.translation[source])
    )
    assert totals[0] == pytest.approx(0.7 * alignment.item(), rel=0.03)  # estimated from samples
    assert totals[1] == pytest.approx(0.3 * ranking[1].item(), rel=1e-4)
    assert totals[2] == pytest.approx(ranking[0].item(), rel=1e-4)


def test_zero_shots_have_no_target_loss(config):
    model, train, _, _ = build_untrained(config, shots=0)
    losses = model.calculate_loss(next(iter(train)))
    assert losses.target == 0 < min(losses.source, losses.alignment)


def test_evaluation_encodes_each_article_once(config):
    model, _, _, test = build_untrained(config, eval_batch_size=10)
    encoded = []
    model.model.news.register_forward_hook(lambda *args: encoded.append(len(args[-1])))
    score_impressions(model, test)
    articles = {0} | {
        id_ for b in test for id_ in (*b["item_id"].tolist(), *b["item_id_list"].flatten().tolist())
    }
    assert len(test) > 10
    assert sum(encoded) == len(articles)
