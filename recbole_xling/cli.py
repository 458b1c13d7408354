"""The `recbole-xling` command.

The modules that run the commands are imported lazily, so that `--help` and invalid settings are
answered without importing PyTorch.
"""

__lazy_modules__ = [
    "recbole_xling.experiments.benchmark.command",
    "recbole_xling.training.pipeline",
    "recbole_xling.utils.processes",
    "recbole_xling.training.results",
    "recbole_xling.serving.command",
]

import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from recbole_xling.config.commands import BenchmarkOptions, RecommendOptions, TuneOptions
from recbole_xling.config.entries import PRESETS, SEARCHES, STUDIES, list_presets
from recbole_xling.config.fields import StrictModel, split_paths
from recbole_xling.config.parsing import PARSER_KEYS
from recbole_xling.config.settings import SharedSettings
from recbole_xling.config.validation import extract_options
from recbole_xling.experiments.benchmark.command import run_benchmark
from recbole_xling.experiments.benchmark.studies import build_plan
from recbole_xling.experiments.tuning.search import load_search
from recbole_xling.registry.external import get_installed_models
from recbole_xling.registry.loading import load_settings
from recbole_xling.registry.recbole_specs import (
    RECBOLE_FAMILIES,
    BaselineSettings,
)
from recbole_xling.registry.specs import NATIVE_SPECS
from recbole_xling.serving.command import run_recommend_command
from recbole_xling.training.pipeline import convert, train
from recbole_xling.training.results import format_run
from recbole_xling.utils.errors import UserError, format_os_error, format_suggestion
from recbole_xling.utils.launch import require_single_process
from recbole_xling.utils.processes import is_main_process

Flags = dict[str, Any]
ADDITIVE_FLAGS = ("config_files", "source_path", "target_path", "studies", "models", "seeds")
LIST_FLAGS = (*ADDITIVE_FLAGS, "shots")
RECOMMEND_SETTINGS = (
    *PARSER_KEYS,
    "sentence_encoder",
    "cache_dir",
    "data_path",
    "show_progress",
    "gpu_id",
)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if not arguments or {"-h", "--help"} & set(arguments):
        print(_format_usage())
        return 0 if arguments else 2
    name = arguments[0]
    try:
        if name not in COMMANDS:
            suggestion = format_suggestion(name, COMMANDS) or f" Use one of {', '.join(COMMANDS)}."
            raise UserError(f"There is no command '{name}'.{suggestion}")
        if name != "train":
            require_single_process(name)
        flags = parse_flags(arguments[1:])
        return COMMANDS[name][0](split_paths(flags.pop("config_files", [])), flags)
    except (UserError, OSError) as error:
        print(
            f"error: {format_os_error(error) if isinstance(error, OSError) else error}",
            file=sys.stderr,
        )
        return 2
    except KeyboardInterrupt:
        resume = " with --resume=True" if name == "train" else ""
        print(f"\nInterrupted. The same command{resume} resumes.", file=sys.stderr)
        return 130


def parse_flags(arguments: Sequence[str]) -> Flags:
    """Parse `--key=value` or `--key value`, for any key. A bare `--key` is True.

    A repeated flag in ADDITIVE_FLAGS extends its list. For any other flag, the last value is used.
    """
    flags: dict[str, list[str]] = {}
    key = None
    for argument in arguments:
        if argument.startswith("--"):
            key, has_value, value = argument[2:].partition("=")
            values = [value] if has_value else []
            if key in ADDITIVE_FLAGS and key in flags:
                values = [part for text in [*flags[key], *values] for part in split_paths(text)]
            flags[key] = values
        elif key and (key in LIST_FLAGS or not flags[key]):
            flags[key].append(argument)
        else:
            raise UserError(f"'{argument}' is not a flag. Settings are given as --key=value.")
    return {
        key: values if len(values) > 1 else next(iter(values), "True")
        for key, values in flags.items()
    }


def _run_train(files: list[str], flags: Flags) -> int:
    settings = load_settings(files, flags)
    result = train(settings)
    if is_main_process():
        print(format_run(result))
    return 0


def _run_convert(files: list[str], flags: Flags) -> int:
    load_settings(files, flags)
    print(convert(files, flags))
    return 0


def _run_benchmark(files: list[str], flags: Flags) -> int:
    plurals = {"model": "models", "seed": "seeds", "study": "studies"}
    flags = {plurals.get(key, key): value for key, value in flags.items()}
    options = extract_options(flags, BenchmarkOptions)
    plan = build_plan(files, flags, options.studies, options.models, options.seeds)
    summary, complete = run_benchmark(plan, options.jobs)
    print(summary)
    return 0 if complete else 1


def _run_tune(files: list[str], flags: Flags) -> int:
    options = extract_options(flags, TuneOptions)
    search = load_search(options.search, files, flags)
    from recbole_xling.experiments.tuning.command import (
        run_search,  # It needs Optuna, which is optional.
    )

    print(run_search(search, options.trials))
    return 0


def _run_recommend(files: list[str], flags: Flags) -> int:
    for key in flags.keys() - (known := {*RecommendOptions.model_fields, *RECOMMEND_SETTINGS}):
        raise UserError(f"--{key}: recommend has no such flag.{format_suggestion(key, known)}")
    if not {"model_dir", "events"} <= flags.keys():
        raise UserError("recommend needs --model_dir and --events, and for a table --articles.")
    options = extract_options(flags, RecommendOptions)
    settings = load_settings(files, flags)
    run_recommend_command(options, settings)
    return 0


COMMANDS: dict[str, tuple[Callable[[list[str], Flags], int], str]] = {
    "train": (_run_train, "convert if necessary, train, evaluate and print the metrics"),
    "convert": (_run_convert, "only convert, and print what was kept and the directory's name"),
    "benchmark": (_run_benchmark, "run models x shots x seeds, and write tables and a report"),
    "tune": (_run_tune, "search settings on validation, and write the best as a config file"),
    "recommend": (_run_recommend, "write each user's best articles, or MIND's prediction file"),
}


def _format_usage() -> str:
    names: dict[str, Iterable[str]] = {
        "Presets": list_presets(PRESETS),
        "Studies": list_presets(STUDIES),
        "Searches": list_presets(SEARCHES),
        "Models": [*NATIVE_SPECS, *get_installed_models()],
        "RecBole's models": RECBOLE_FAMILIES,
    }
    lines = [
        'usage: recbole-xling COMMAND [--config_files="FILE_OR_PRESET ..."] [--key=value ...]',
        "",
        *(f"  {name:<11}{purpose}" for name, (_, purpose) in COMMANDS.items()),
        "",
        "Later config files win over earlier ones, and flags over files.",
        "",
    ]
    for kind, members in names.items():
        lines += textwrap.wrap(f"{kind}: {', '.join(members)}", 100, subsequent_indent="  ")
    lines += _format_flag_help("Settings of all models:", SharedSettings)
    for schema in dict.fromkeys(spec.settings_class for spec in NATIVE_SPECS.values()):
        models = [name for name, spec in NATIVE_SPECS.items() if spec.settings_class is schema]
        if schema.model_fields:
            lines += _format_flag_help(f"Settings of {', '.join(models)}:", schema)
    lines += _format_flag_help(
        "Settings of RecBole's models, besides their own keys:", BaselineSettings
    )
    lines += _format_flag_help(
        'For benchmark, where --shots="0 4" is a list too:', BenchmarkOptions
    )
    lines += _format_flag_help("For tune:", TuneOptions)
    return "\n".join([*lines, *_format_flag_help("For recommend:", RecommendOptions)])


def _format_flag_help(heading: str, schema: type[StrictModel]) -> list[str]:
    lines = ["", heading]
    for name, field in schema.model_fields.items():
        unset = field.is_required() or field.default in (None, [], {})
        default = "" if unset else f"={field.default}"
        lines += [f"  --{name}{default}", textwrap.indent(field.description or "", " " * 6)]
    return lines
