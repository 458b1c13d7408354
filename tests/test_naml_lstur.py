"""NAML, LSTUR and the title CNN that they share with IGNiteR."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from recbole_xling import UserError
from recbole_xling.models.components.convolution import ConvEncoder
from recbole_xling.models.inputs import Dimensions
from recbole_xling.training.restoring import restore_run
from tests.raw import START, write_table
from tests.runs import get_output_path, run


def test_the_title_encoder_is_a_convolution_pooled_by_attention():
    vectors = functional.pad(torch.randn(9, 6), (0, 0, 1, 0))
    encoder = ConvEncoder(
        Dimensions(10, 6, 0, False), size=4, attention_size=5, dropout_prob=0
    ).eval()
    encoder.tokens.weight.data = vectors
    titles = torch.tensor([[3, 1, 3, 9], [0, 0, 0, 0], [2, 0, 0, 0], [5, 4, 0, 0]])
    filters = encoder.taps.weight.view(3, 4, 6).permute(1, 2, 0)
    context = functional.conv1d(vectors[titles].mT, filters, encoder.bias, padding=1).relu().mT
    assert_close(encoder(titles), encoder.pool.pool_padded(context, titles != 0))


def write_site(directory):
    """All titles are alike, and each user clicks one category."""
    random, categories = np.random.default_rng(0), 4
    articles = [{"article_id": n, "title": "ny a", "category": n % categories} for n in range(40)]
    events = []
    for turn in range(12):
        for user in range(40):
            shown = np.arange(categories) + categories * random.integers(10, size=categories)
            row = {"user_id": user, "time": START + (turn * 40 + user)}
            events += [
                row | {"article_id": n, "clicked": n % categories == user % categories}
                for n in shown
            ]
    return write_table(directory, articles=articles, events=events)


@pytest.mark.slow
def test_they_read_categories_and_lstur_knows_its_users(config):
    site = {"target_format": "table", "target_path": write_site(Path("site"))}
    settings = config | site | {"shots": "all", "target_users": "all", "epochs": 8}
    with pytest.raises(UserError, match="Set source_language and target_language"):
        run(settings, translator="auto", target_language=None)
    settings |= {"source_format": "none", "train_batch_size": 20, "stopping_step": 8}
    assert run(settings, model="NRMS")["test"]["auc"] < 0.6
    assert run(settings, model="NAML")["test"]["auc"] > 0.95
    lstur = run(settings, model="LSTUR")
    assert lstur["test"]["auc"] > 0.95

    _, model, _, _, _, test = restore_run(get_output_path(lstur, ""))
    [batch] = test
    batch["item_id_list"].zero_()
    best = model.eval().full_sort_predict(batch)[:, 1:].argmax(dim=1) + 1
    users = test.dataset.data.users["raw_user_id"][batch["user_id"].numpy()].astype(int)
    chosen = test.dataset.data.items["category"][best.numpy()].astype(int)
    assert np.mean(chosen.to_numpy() == users.to_numpy() % 4) > 0.7
