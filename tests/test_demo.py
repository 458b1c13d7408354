"""The demo, through the real converters and the real sentence encoder."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from recbole_xling.demo.cascades import simulate_cascades
from recbole_xling.demo.simulation import simulate
from tests.runs import read_atomic_table

ROOT = Path(__file__).parent.parent
SCRIPT = ROOT / "run_recbole_xling.py"


@pytest.mark.slow
def test_the_demo_learns_and_says_that_it_is_simulated():
    arguments = ["--model=XLingNRMS", "--config_files=properties/demo.yaml", "--epochs=4"]
    finished = subprocess.run(
        [sys.executable, SCRIPT, *arguments], capture_output=True, text=True, check=True
    )
    [path] = Path("runs").glob("*/result.json")
    result = json.loads(path.read_bytes())
    assert result["simulated"]
    assert result["test"]["auc"] > 0.6
    assert f"test   {result['test']['auc']:.4f}" in finished.stdout
    assert "data is simulated" in finished.stdout
    assert "Train" in finished.stderr
    assert "Warning:" not in finished.stderr

    items = read_atomic_table(Path("atomic_files", result["config"]["dataset"]), "item").set_index(
        "item_id"
    )
    extended = items[items["neighbour_list"] != ""]
    neighbours = items.loc[extended["neighbour_list"]]
    assert len(extended) > 100
    assert (extended["category"].to_numpy() == neighbours["category"].to_numpy()).mean() > 0.9


@pytest.mark.slow
def test_the_cascade_demo_learns_and_says_that_it_is_simulated(command):
    status, printed = command("train", config_files="demo_cascades", epochs=2, output_dir="run")
    result = json.loads(Path("run/result.json").read_bytes())
    assert status == 0
    assert result["test"]["auc"] > 0.75
    assert list(result["view_attention"]) == ["title", "diffusion", "adoption"]
    assert "data is simulated" in printed


@pytest.mark.slow
def test_igniter_learns_titles_in_any_script_from_weibos_files(command):
    titles = ["北京下雪了", "足球队赢得冠军", "الطقس حار اليوم", "Биржа снова падает", "नई फिल्म आई"]
    simulate_cascades(Path("table"), [(title, title) for title in titles], ["title"])
    posts, reposts = (pd.read_csv(f"table/{name}.csv") for name in ("articles", "events"))

    def format_time(seconds):
        return f"{pd.Timestamp(seconds, unit='s'):%Y-%m-%d-%H:%M:%S}"

    lines = {"total": [], "root_content": []}
    for post in posts.itertuples():
        id_, own = post.article_id[1:], reposts[reposts["article_id"] == post.article_id]
        lines["total"].append(
            f"{id_} {format_time(post.published_at)} {post.author_id[1:]} {len(own)}"
        )
        lines["total"].append(
            " ".join(own["user_id"].str[1:] + " " + own["time"].map(format_time).astype(str))
        )
        lines["root_content"] += [id_, post.title]
    for name, text in lines.items():
        Path(f"table/{name}.txt").write_text("\n".join(text), "gb18030")
    flags = {"target_format": "weibo", "target_path": "table", "views": "title", "epochs": 3}
    assert command("train", config_files="twitter", **flags, output_dir="run")[0] == 0
    assert json.loads(Path("run/result.json").read_bytes())["test"]["auc"] > 0.7


@pytest.mark.slow
def test_the_main_presets_run_on_archives_as_they_are_downloaded(command, config):
    simulate(Path("simulated"), user_count=300)
    for split in ("train", "dev"):
        shutil.make_archive(f"data/mind/MINDsmall_{split}", "zip", f"simulated/mind/{split}")
    shutil.make_archive("data/adressa/one_week", "gztar", "simulated/adressa")
    small = {key: config[key] for key in ("sentence_encoder", "embedding_size")} | {"n_heads": 4}
    for presets in ("mind2adressa", "mind2adressa paper", "adressa2mind", "adressa2mind paper"):
        status, printed = command(
            "train", config_files=presets, translator="none", epochs=1, **small
        )
        assert status == 0
        # A sampled user has no shot if all of their clicks are outside negative_pool.
        assert 190 <= int(re.search(r"of (\d+) target users", printed)[1]) <= 200


@pytest.mark.slow
def test_the_python_examples_in_the_docs_run(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["example"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    page = "".join((ROOT / f"docs/{n}.md").read_text("utf-8") for n in ("training", "recommending"))
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    sport, business = names["scores"]
    assert sport > business
    assert names["by_id"] == pytest.approx(names["scores"], abs=0.02)
    for top in (names["top"], names["from_events"]):
        assert top.loc[0, ["user_id", "article_id", "because_id"]].tolist() == ["r1", "c", "a"]
    assert names["trainer"].best_valid_result["impressions"] > 100
