import re
import subprocess
import sys
from pathlib import Path

import pytest

from recbole_xling import UserError
from recbole_xling.cli import parse_flags
from recbole_xling.config.entries import PRESETS, STUDIES, list_presets
from recbole_xling.config.settings import SharedSettings
from recbole_xling.experiments.benchmark.studies import build_plan
from recbole_xling.registry.loading import load_settings
from recbole_xling.registry.recbole_specs import BaselineSettings
from recbole_xling.registry.specs import NATIVE_SPECS, list_models
from tests.raw import write_lines

ROOT = Path(__file__).parent.parent


def write_settings(*lines, name="settings.yaml"):
    return write_lines(Path(name), lines)


def test_later_files_win_and_flags_win_over_files():
    first = write_settings("epochs: 1", "shots: 2", "seed: 3", name="first.yaml")
    settings = load_settings([first, write_settings("shots: all", "seed: 4")], {"seed": "5"})
    assert (settings.epochs, settings.shots, settings.seed) == (1, "all", 5)


def test_values_mean_what_people_expect():
    path = write_settings(
        "\ufefftarget_language: no\r",
        "masking: no",
        "source_format: MIND",
        "learning_rate: 3e-5",
        "translator: None",
        "evaluate_from: 2017-01-07T00:00:00+01:00",
        "clip_grad_norm: {max_norm: 5}",
    )
    settings = load_settings([path], {"source_language": False, "source_path": "a.zip b.zip"})
    assert settings.languages == ("no", "no")
    assert (settings.hyperparameters.masking, settings.learning_rate, settings.translator) == (
        False,
        3e-5,
        "none",
    )
    assert settings.evaluate_from.isoformat() == "2017-01-06T23:00:00+00:00"
    assert settings.clip_grad_norm.max_norm == 5
    assert settings.source_path == ["a.zip", "b.zip"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("alignment_wieght: 1", "no setting 'alignment_wieght'. Did you mean 'alignment_weight'"),
        ("shots: few", "shots can't be 'few'.*'all'"),
        ("learning_rate: -1", "greater than 0"),
        ("target_language: norsk", "ISO 639"),
        ("evaluate_from: 20170107", "hyphens"),
        ("model: XlingNrms", "Did you mean 'XLingNRMS'"),
        ("model: S3Rec", "can't run here: it is trained in several runs"),
        ("model: KGAT", "can't run here: it needs a knowledge graph"),
        ("ignored_signals: age agelift", "no signal 'agelift'. Did you mean 'age_lift'"),
        ("hidden_size: 8", "no setting 'hidden_size'"),
        ("when model=SASRec: {hiden_size: 8}", "Did you mean 'hidden_size'"),
        ("when family=sequental: {epochs: 8}", "Did you mean 'sequential'"),
        ("eval_args: {order: TO}", "has no effect here"),
        ("seed: 2", "set twice"),
        ("epochs: a: b", "not valid YAML"),
    ],
)
def test_errors_name_the_file_line_and_cause(line, message):
    with pytest.raises(UserError, match=rf"settings.yaml, line 2: .*{message}"):
        load_settings([write_settings("seed: 1", line)], {})


def test_values_are_never_evaluated():
    for line in ("seed: open('made', 'w')", "seed: !!python/object/apply:open [made, w]"):
        with pytest.raises(UserError, match="seed can't be"):
            load_settings([write_settings(line)], {})
    assert not Path("made").exists()


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*2*.yaml")))
def test_presets_are_found_by_name_and_take_the_paper_overlay(preset):
    assert load_settings([preset], {}) == load_settings([f"properties/{preset}.yaml"], {})
    paper = load_settings([preset, "paper"], {})
    assert f"{paper.source_format}2{paper.target_format}" == preset
    to_mind = paper.target_format == "mind"
    assert (paper.learning_rate, paper.similarity_threshold) == (
        (1e-4, 0.5) if to_mind else (3e-4, 0.6)
    )
    assert (paper.negative_pool, paper.sampled_negatives) == ("catalogue", 4)
    assert not (
        paper.hyperparameters.sentence_vectors or paper.weight_averaging or paper.live_signals
    )
    assert (paper.evaluate_from is not None) == (paper.target_format == "adressa")
    assert load_settings([preset, "paper"], {"learning_rate": 0.5}).learning_rate == 0.5


def test_the_paper_overlay_changes_no_models_identity():
    baseline, sasrec = (
        load_settings(["mind2adressa", "paper"], {"model": name}) for name in ("NRMS", "SASRec")
    )
    assert (
        baseline.hyperparameters.masking,
        baseline.hyperparameters.source_weight,
        baseline.learning_rate,
    ) == (False, 0, 3e-4)
    assert (sasrec.model_settings, sasrec.epochs, sasrec.negative_pool) == ({}, 300, "catalogue")


def test_a_recbole_models_own_keys_take_the_types_of_its_defaults():
    path = write_settings("when model=DCN:", "  mlp_hidden_size: [8, 4]", "  reg_weight: 1e-3")
    settings = load_settings([path], {"model": "DCN", "embedding_size": "16"})
    expected = {"mlp_hidden_size": [8, 4], "reg_weight": 0.001, "embedding_size": 16}
    assert settings.model_settings == expected
    assert load_settings([path], {"model": "FM"}).model_settings == {}
    alone = load_settings([], {"model": "FM", "model_settings": "{embedding_size: 16}"})
    assert (alone.embedding_size, alone.model_settings) == (300, {"embedding_size": 16})


def test_flags_in_every_usual_spelling():
    arguments = ["--seed=1", "--epochs", "2", "--resume", "--config_files=a", "b", "--x=a=b"]
    expected = {
        "seed": "1",
        "epochs": "2",
        "resume": "True",
        "config_files": ["a", "b"],
        "x": "a=b",
    }
    assert parse_flags(arguments) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--shot=4"], "Did you mean 'shots'?"),
        (["train", "--config_files=demos"], "Did you mean 'demo'?"),
        (["trian"], "Did you mean 'train'?"),
        (["train", "shots=4"], "is not a flag"),
        (["train", "--n_heads=7"], "must divide"),
        (["train", "--source_path=logs"], "needs a source_format"),
        (["train"], "no target_format"),
        (["train", "--model=NRMS", "--masking=true"], "NRMS is XLingNRMS with masking=False"),
        (["train", "--model=TDAR", "--shots=0"], "shots can't be 0"),
        (["train", "--model=SASRec", "--n_layers=two"], "n_layers can't be 'two'"),
        (["train", "--model=BPR", "--model_settings={k: 2}"], "BPR has no setting 'k'"),
        (["train", "--trained_users=201"], "can't exceed target_users"),
        (["benchmark", "--models=BPR SASrec"], "Did you mean 'SASRec'?"),
        (["benchmark", "--studies=ablations"], "Did you mean 'ablation'?"),
        (["benchmark", "--config_files=demo ablation"], "--studies=ablation"),
        (["benchmark", "--shots=0 many"], "shots can't be 'many'"),
        (
            ["benchmark", "--models=TDAR", "--shots=0"],
            "No run matches --studies=main and --models=TDAR and --shots=0",
        ),
        (["tune", "--search=alpha_beta", "--model=NRMS"], "no setting of NRMS to vary"),
    ],
)
def test_errors_exit_with_status_two(command, arguments, message):
    status, printed = command(*arguments)
    assert status == 2
    assert message in printed


def test_help_does_not_load_pytorch():
    code = "import sys, recbole_xling.cli as c; c.main(['--help']); print('torch' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "--similarity_threshold=0.6" in printed
    assert printed.endswith("False\n")


def test_the_docs_describe_every_setting_as_the_code_does():
    page = (ROOT / "docs/settings.md").read_text("utf-8")
    schemas = {SharedSettings, BaselineSettings, *(s.settings_class for s in NATIVE_SPECS.values())}
    for name, field in (item for schema in schemas for item in schema.model_fields.items()):
        default = "" if field.default in (None, [], {}) else f"`{field.default}`"
        assert f"| `{name}` | {default} | {field.description} |" in page


def test_the_docs_name_every_model_and_study():
    models, benchmark = (
        (ROOT / f"docs/{n}.md").read_text("utf-8") for n in ("models", "benchmark")
    )
    assert set(list_models()) <= set(re.findall(r"\w+", models))
    assert all(f"| `{name}` |" in benchmark for name in list_presets(STUDIES))


@pytest.mark.parametrize(
    ("model", "key", "value"),
    [
        ("BPR", "view_size", 8),
        ("BPR", "title_length", 8),
        ("XLingNRMS", "window_hours", 1),
        ("XLingNRMS", "history_examples", 1),
        ("NRMS", "appeal", False),
        ("NAML", "n_heads", 4),
        ("IGNiteR", "masking", False),
        ("Newest", "window_hours", 1),
        ("SentenceCosine", "dropout_prob", 0),
    ],
)
def test_another_models_setting_is_an_error_as_a_flag_and_is_skipped_in_a_file(model, key, value):
    message = f"{key} is not a setting of {model}"
    with pytest.raises(UserError, match=f"--{key}: {message}"):
        load_settings([], {"model": model, key: value})
    with pytest.raises(UserError, match=f"line 2: {message}"):
        load_settings(
            [write_settings(f"when model={model}:", f"  {key}: {value}")], {"model": model}
        )
    settings = load_settings([write_settings(f"{key}: {value}")], {"model": model})
    assert settings == load_settings([], {"model": model})
    assert key not in settings.dump_resolved_values()
    with pytest.raises(UserError, match=f"line 1: {key} can't be 'many'"):
        load_settings([write_settings(f"{key}: many")], {"model": model})


@pytest.mark.parametrize("preset", list_presets(PRESETS))
def test_every_preset_suits_every_model(preset):
    for model in list_models():
        assert load_settings([preset], {"model": model}).spec.name == model


def test_a_benchmark_flag_has_to_suit_one_of_its_models():
    plan = build_plan([], {"view_size": 8, "n_layers": 3}, [], ["IGNiteR", "SASRec"], [1])
    igniter, sasrec = (
        {c.row: c.settings for c in plan.cells}[name] for name in ("IGNiteR", "SASRec")
    )
    assert (igniter.hyperparameters.view_size, sasrec.model_settings) == (8, {"n_layers": 3})
    with pytest.raises(UserError, match="view_size is not a setting of NRMS or BPR"):
        build_plan([], {"view_size": 8}, [], ["NRMS", "BPR"], [1])
