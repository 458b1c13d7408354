"""Models from outside the package, named by class path or by entry point."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from recbole.utils import get_model

from recbole_xling import Recommender, UserError
from recbole_xling.registry.external import get_installed_models
from recbole_xling.registry.loading import load_settings
from tests.raw import write_lines
from tests.runs import get_output_path, read_scores, run

EXAMPLE = Path(__file__).parent.parent / "examples/word_bag.py"
SUBCLASSES = """
import torch
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.model.general_recommender import MultiVAE
from recbole.model.knowledge_aware_recommender import CKE
from recbole.model.sequential_recommender import SASRec
from recbole.utils import InputType
from recbole_xling.config.spec import ModelSettings, ModelSpec
from recbole_xling.models.xlingnrms.model import XLingNRMS

class MySASRec(SASRec): pass
class MyVAE(MultiVAE): pass
class MyCKE(CKE): pass
class Unrelated: pass

class Reversed(XLingNRMS):
    def score_candidates(self, queries, items):
        return -super().score_candidates(queries, items)

class ClashingSettings(ModelSettings):
    epochs: int = 1

class Clashing(XLingNRMS):
    spec = ModelSpec(settings_class=ClashingSettings)

class NRMS(GeneralRecommender):
    input_type = InputType.PAIRWISE
    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.bias = torch.nn.Parameter(torch.zeros(self.n_items))
    def calculate_loss(self, batch):
        return (self.bias[batch["neg_item_id"]] - self.bias[batch["item_id"]]).sigmoid().mean()
    def predict(self, batch):
        return self.bias[batch["item_id"]]
"""


@pytest.fixture(autouse=True)
def modules_in_working_directory(monkeypatch):
    shutil.copy(EXAMPLE, "my_bag.py")
    Path("my_models.py").write_text(SUBCLASSES)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    yield
    for name in ("my_bag", "my_models"):
        sys.modules.pop(name, None)
    get_installed_models.cache_clear()


def test_a_class_path_is_scored_on_the_same_impressions_with_its_own_settings(config, command):
    assert command("train", **config, model="my_bag:WordBag", word_dropout=0.3)[0] == 0
    [path] = Path("runs").glob("WordBag-mind2mind-*/result.json")
    result = json.loads(path.read_bytes())
    assert (result["config"]["model"], result["config"]["word_dropout"]) == ("my_bag:WordBag", 0.3)
    expected = read_scores(run(config, model="SentenceCosine")).drop(columns="score")
    assert read_scores(result).drop(columns="score").equals(expected)
    assert load_settings([path.with_name("config.yaml")], {}).hyperparameters.word_dropout == 0.3
    with pytest.raises(UserError, match="word_dropout can't be 2"):
        run(config, model="my_bag:WordBag", word_dropout=2)


def test_a_stored_class_path_is_imported_only_if_the_user_names_it(config, command):
    directory = get_output_path(run(config, model="my_bag:WordBag"), "model")
    expected = Recommender.load(directory).rank(["t0x0"], ["t0x1"])
    del sys.modules["my_bag"]
    with pytest.raises(UserError, match="If you trust it, give --model=my_bag:WordBag"):
        Recommender.load(directory)
    assert "my_bag" not in sys.modules
    with pytest.raises(UserError, match="The saved model is my_bag:WordBag, not NRMS"):
        Recommender.load(directory, model="NRMS")

    write_lines(Path("articles.csv"), ["article_id,title", "a,t0x0", "b,t0x1"])
    write_lines(Path("events.csv"), ["user_id,article_id,time", "u,a,2024-01-01"])
    flags = {"articles": "articles.csv", "events": "events.csv", "output": "top.csv"}
    assert command("recommend", model_dir=directory, **flags)[0] == 2
    assert command("recommend", model_dir=directory, **flags, model="my_bag:WordBag")[0] == 0
    assert pd.read_csv("top.csv")["score"].tolist() == pytest.approx(expected, abs=1e-5)


def test_an_entry_point_gives_a_model_a_name(config, command, monkeypatch):
    write_lines(Path("bag-1.dist-info/METADATA"), ["Name: bag", "Version: 1"])
    write_lines(
        Path("bag-1.dist-info/entry_points.txt"), ["[recbole_xling.models]", "Bag = my_bag:WordBag"]
    )
    monkeypatch.syspath_prepend(Path.cwd())
    get_installed_models.cache_clear()
    directory = get_output_path(run(config, model="Bag"), "model")
    del sys.modules["my_bag"]
    assert len(Recommender.load(directory).rank([], ["t0x0"])) == 1
    assert "Bag" in command("--help")[1]
    assert get_model("Bag").__name__ == "Bag"


@pytest.mark.parametrize(("name", "base"), [("MySASRec", "SASRec"), ("MyVAE", "MultiVAE")])
def test_a_subclass_of_a_recbole_model_keeps_what_recbole_selects_by_name(config, name, base):
    settings = {key: value for key, value in config.items() if key != "config_files"}
    settings |= {"epochs": 1, "MAX_ITEM_LIST_LENGTH": 6}
    ours, expected = (run(settings, model=model) for model in (f"my_models:{name}", base))
    assert ours["config"]["model_settings"] == expected["config"]["model_settings"] != {}
    assert ours["epochs"][0]["loss"] == expected["epochs"][0]["loss"]


def test_a_recbole_model_written_from_scratch_runs_even_under_one_of_our_names(config):
    first, second = run(config, model="my_models:NRMS")["epochs"]
    assert second["loss"]["total"] < first["loss"]["total"]


def test_a_subclass_that_changes_the_score_is_not_served_by_inherited_shortcuts(config):
    result = run(config, model="my_models:Reversed", epochs=0)
    titles = {number: f"t{number % 16}x{number % 3} t{number % 7}x0" for number in range(200)}
    catalogue = Recommender.load(get_output_path(result, "model")).index(titles)
    best = catalogue.top_k({"u": [0, 1]}, k=1).iloc[0]
    assert best["score"] == pytest.approx(catalogue.rank([0, 1], range(2, 200)).max(), abs=1e-5)
    without = {str(id_): catalogue.rank([1 - id_], [best["article_id"]])[0] for id_ in (0, 1)}
    assert best["because_id"] == min(without, key=without.get)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("my_modles:MyVAE", "can't be imported .No module named 'my_modles'"),
        ("my_models:Missing", "can't be imported .*no attribute 'Missing'"),
        ("my_models:Unrelated", "must be a subclass of"),
        ("my_models:torch", "not a class"),
        ("my_models:MyCKE", "needs a knowledge graph"),
        ("my_models:Clashing", "defines epochs, which is a shared setting"),
        ("my_models.MyVAE", "package.module:Class"),
    ],
)
def test_an_invalid_class_path_is_explained(model, message):
    with pytest.raises(UserError, match=message):
        load_settings([], {"model": model})


def test_a_block_for_an_external_model_does_not_import_it_for_another_model():
    path = write_lines(Path("shared.yaml"), ["when model=my_bag:WordBag:", "  word_dropout: 0.5"])
    assert load_settings([path], {}).model == "XLingNRMS"
    assert "my_bag" not in sys.modules
    assert load_settings([path], {"model": "my_bag:WordBag"}).hyperparameters.word_dropout == 0.5


@pytest.mark.slow
def test_the_benchmark_command_reports_external_models_and_repeats_them_after_an_edit(config):
    models = ["my_bag:WordBag", "my_bag:RegularisedBPR", "SentenceCosine"]
    flags = config | {"models": ",".join(models), "shots": 4, "seeds": 1, "output_dir": "out"}
    flags |= {"word_dropout": 0.2, "user_penalty": 0.1}
    program = Path(sys.executable).with_name("recbole-xling")
    arguments = [program, "benchmark", *(f"--{key}={value}" for key, value in flags.items())]
    subprocess.run(arguments, check=True)
    table = pd.read_csv("out/tables/main.csv")
    assert table["row"].tolist() == models
    assert table["auc_difference"][1:].notna().all()
    assert "my_bag:WordBag" in Path("out/report.html").read_text("utf-8")

    Path("my_bag.py").write_text(EXAMPLE.read_text() + "# edited\n")
    subprocess.run(arguments, check=True)
    assert len(list(Path("out/runs").iterdir())) == 5
