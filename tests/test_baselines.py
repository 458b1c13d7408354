"""The paper's baselines, the untrained model, and a transformer as the news encoder."""

import json
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from sentence_transformers import SentenceTransformer
from torch.testing import assert_close
from transformers import AutoModel, AutoTokenizer, T5Config, T5Model

from recbole_xling import Recommender, UserError
from recbole_xling.models.components.transformer import TransformerEncoder
from recbole_xling.split.protocol import Split
from recbole_xling.training.trainer import ImpressionTrainer
from tests import planted
from tests.runs import PAPER, build_untrained, get_output_path, read_scores, run

ZERO_SHOT = {"shots": 0, "epochs": 12, "stopping_step": 12}


def read_histories_and_titles(config):
    directory = config["target_path"] / "dev"
    news = [line.split("\t") for line in (directory / "news.tsv").read_text().splitlines()]
    logged = [line.split("\t") for line in (directory / "behaviors.tsv").read_text().splitlines()]
    return {row[1]: row[3].split() for row in logged}, {row[0]: row[3] for row in news}


@pytest.mark.parametrize(
    ("model", "transfers"),
    [
        ("NRMS", False),
        ("SourceTarget", False),
        ("TranslationTarget", True),
        ("SourceTranslatedTarget", True),
        ("Bilingual", True),
    ],
)
@pytest.mark.slow
def test_only_the_baselines_that_translate_carry_the_rule_over(config, model, transfers):
    result = run(config | ZERO_SHOT, model=model)
    assert result["test"]["auc"] > 0.95 if transfers else result["test"]["auc"] < 0.7
    assert (result["training"]["source"]["clicks"] == 0) == (model == "NRMS")
    assert all(epoch["loss"]["alignment"] == 0 for epoch in result["epochs"])


@pytest.mark.parametrize(("model", "share"), [("TranslationTarget", 1), ("Bilingual", 0.5)])
def test_a_source_click_and_its_history_are_in_one_language(config, model, share):
    torch.manual_seed(0)
    network, train, _, _ = build_untrained(config, model=model)
    batches = list(train)
    slots, source = (
        torch.cat([b[name] for b in batches]) for name in ("item_id_list", "from_source")
    )
    changed = network.model._translate_source(slots) != slots
    assert not changed[~source].any()
    assert torch.equal(changed.all(dim=1), changed.any(dim=1))
    assert changed[source].float().mean() == pytest.approx(share, abs=0.05)


def test_a_baseline_that_lacks_its_translations_is_refused(config):
    with pytest.raises(UserError, match="source's titles in translation"):
        run(config, model="Bilingual", translator="none")
    with pytest.raises(UserError, match="target's titles in translation"):
        run(config, model="SourceTranslatedTarget", reverse_translator="none")
    Path("ready.tsv").write_text("sold0n0\tt0x0\n")
    with pytest.raises(UserError, match="Set reverse_translator"):
        run(config, model="SourceTranslatedTarget", translator="file:ready.tsv")


def test_trained_users_are_nested_and_leave_the_test_set_alone(config):
    loaders = [build_untrained(config, trained_users=count)[1:] for count in (0, 5, 20)]
    users = [
        set(
            train.dataset.inter_feat["user_id"][
                train.dataset.data.get_click_indices(Split.TRAIN)
            ].tolist()
        )
        for train, _, _ in loaders
    ]
    assert list(map(len, users)) == [0, 5, 20]
    assert users[1] < users[2]
    assert np.array_equal(loaders[0][2].impressions, loaders[2][2].impressions)


def test_sentence_cosine_is_the_centred_cosine_to_the_history(config, tiny_encoder):
    result = run(config, model="SentenceCosine")
    assert (result["epochs"], result["training"]["target"]["clicks"]) == ([], 0)
    histories, titles = read_histories_and_titles(config)
    encoder = SentenceTransformer(str(tiny_encoder), device="cpu")
    encoded = encoder.encode(list(titles.values()), normalize_embeddings=True)
    mean = encoded[["old" in id_ for id_ in titles]].mean(axis=0)  # not the later articles'

    def normalize(vector):
        return vector / np.linalg.norm(vector)

    vectors = {id_: normalize(vector - mean) for id_, vector in zip(titles, encoded, strict=True)}
    rows = read_scores(result)
    expected = [
        vectors[item] @ normalize(sum(vectors[read] for read in histories[user]))
        for user, item in zip(rows["user_id"], rows["item_id"], strict=True)
    ]
    assert rows["score"].tolist() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("kind", ["SentenceCosine", "transformer"])
def test_ranking_plain_titles_reproduces_the_scores(config, tiny_encoder, kind):
    changes = {"model": kind}
    if kind == "transformer":
        changes = {"news_encoder": shutil.copytree(tiny_encoder.parent / "bert", "bert")}
    result = run(config | changes, epochs=1)
    shutil.rmtree("bert", ignore_errors=True)
    histories, titles = read_histories_and_titles(config)
    recommender = Recommender.load(get_output_path(result, "model"))
    for (_, user), rows in list(read_scores(result).groupby(["impression_id", "user_id"]))[:5]:
        ranked = recommender.rank([titles[i] for i in histories[user]], rows["item_id"].map(titles))
        assert ranked == pytest.approx(rows["score"].to_numpy(), abs=1e-4)
    has_appeal = kind == "transformer" and result["best_epoch"] > 0
    assert len(set(recommender.rank([], ["t0x0", "t1x0"]))) == 1 + has_appeal


def test_a_fine_tuned_transformer_learns_the_rule(config, tiny_encoder):
    settings = {"news_encoder": tiny_encoder.parent / "bert", "transformer_learning_rate": 0.005}
    result = run(config | PAPER | settings, shots=0, epochs=8)
    assert result["test"]["auc"] > 0.9
    name = "embeddings.word_embeddings.weight"
    tuned = load_file(get_output_path(result, "model/model.safetensors"))[
        f"news.transformer.{name}"
    ]
    assert not np.allclose(tuned, load_file(settings["news_encoder"] / "model.safetensors")[name])
    with pytest.raises(UserError, match=r"news encoder '.*' could not be loaded"):
        run(config, news_encoder=Path.cwd())


@pytest.mark.parametrize("kind", ["bert", "t5"])
def test_a_transformers_vector_does_not_depend_on_its_batch(tiny_encoder, kind):
    directory = tiny_encoder.parent / "bert"
    sizes = {"d_model": 16, "d_kv": 4, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    model = (
        AutoModel.from_pretrained(directory)
        if kind == "bert"
        else T5Model(T5Config(vocab_size=120, **sizes))
    )
    tokenizer = AutoTokenizer.from_pretrained(directory).backend_tokenizer
    encoder = TransformerEncoder(model, tokenizer, 8, attention_size=4, title_length=5).eval()
    titles = [" ".join(planted.SHARED_WORDS[n : n + n % 9]) for n in range(90)]
    together = encoder(encoder.tokenize(titles))
    assert_close(together, torch.cat([encoder(encoder.tokenize([title])) for title in titles]))
    assert not together[0].any()


def test_tdar_trains_in_three_stages_and_freezes_its_text(config):
    torch.manual_seed(0)
    model, train, valid, _ = build_untrained(
        config, model="TDAR", pretrain_epochs=1, epochs=3, stopping_step=0
    )
    states = [{name: value.clone() for name, value in model.model.state_dict().items()}]

    def record_state(*_):
        states.append({name: value.clone() for name, value in model.model.state_dict().items()})

    ImpressionTrainer(train.dataset.config, model).fit(
        train, valid, saved=False, callback_fn=record_state
    )
    changed = [
        {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}
        for before, after in pairwise(states)
    ]
    factors = {"user_factors", "item_factors"}
    assert changed == [
        {"news", "user", "source_network"},
        factors,
        factors | {"user_classifier", "item_classifier"},
    ]
    assert torch.equal(states[0]["news.tokens.weight"], model.model.news.tokens.weight)
    new = train.dataset.data.items.query("known == 0").index.tolist()
    assert not model.model.item_factors.weight[new].any()


@pytest.mark.parametrize("changes", [{"source_format": "none"}, {"trained_users": 1}])
def test_tdar_takes_steps_that_lack_one_of_the_sites(config, changes):
    result = run(config | changes, model="TDAR", pretrain_epochs=1, epochs=3)
    assert [epoch["loss"]["domain"] > 0 for epoch in result["epochs"]] == [False, False, True]


def test_tdars_factors_ascend_the_loss_that_its_classifiers_descend(config):
    torch.manual_seed(0)
    model, train, _, _ = build_untrained(config, model="TDAR")
    model.model.start_epoch(99)
    batch = next(iter(train))
    for module, rises in ((model.model.item_factors, True), (model.model.user_classifier, False)):
        model.zero_grad()
        before = model.calculate_loss(batch).domain
        before.backward()
        torch.optim.Adam(module.parameters(), lr=1e-3).step()
        assert (model.calculate_loss(batch).domain > before) == rises


def test_tdar_saves_the_factors_of_the_targets_trained_users_only(config):
    site = planted.write_familiar_site(Path("familiar"))
    result = run(config, model="TDAR", target_path=site, epochs=3)
    assert result["test"]["auc"] > 0.85

    ids = json.loads(get_output_path(result, "model/ids.json").read_bytes())
    assert len(ids["users"]) == result["training"]["target"]["users"] == 20
    assert not set(ids["users"]) & set(read_scores(result)["user_id"])
