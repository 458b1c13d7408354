"""Asks Optuna for the next trial. The answer depends only on the seed and the earlier trials."""

import json
import warnings
from collections.abc import Sequence
from typing import Any

from recbole_xling.experiments.tuning.search import Range, Search, get_setting_value
from recbole_xling.utils.errors import UserError

try:
    import optuna
except ImportError as error:
    raise UserError("tune needs Optuna: pip install 'recbole-xling[tune]'") from error


def propose_trial(search: Search, earlier: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return a grid point in random order or, for ranges, the initial settings and then TPE's
    proposals.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    settings = search.resolve_settings({})
    seed = (settings.seed + len(earlier)) % 2**32
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        samplers = optuna.samplers
        sampler = (samplers.BruteForceSampler if search.grid_size else samplers.TPESampler)(
            seed=seed
        )
    study = optuna.create_study(direction="maximize", sampler=sampler)

    def encode_values(values: dict[str, Any]) -> dict[str, Any]:
        # Optuna's choices can't be lists, as some of RecBole's settings are.
        return {
            key: value if isinstance(search.space[key], Range) else json.dumps(value)
            for key, value in values.items()
        }

    distributions = {key: _build_distribution(values) for key, values in search.space.items()}
    states = optuna.trial.TrialState
    for trial in earlier:
        study.add_trial(
            optuna.trial.create_trial(
                params=encode_values(trial["values"]),
                distributions=distributions,
                value=trial["score"],
                state=states.FAIL if trial["score"] is None else states.COMPLETE,
            )
        )
    if not (earlier or search.grid_size):
        initial = {key: get_setting_value(settings, key) for key in search.space}
        study.enqueue_trial(
            encode_values({k: v for k, v in initial.items() if _contains_value(search.space[k], v)})
        )
    return {
        key: value if isinstance(search.space[key], Range) else json.loads(value)
        for key, value in study.ask(distributions).params.items()
    }


def _build_distribution(values: Range | list[Any]) -> Any:
    kinds = optuna.distributions
    if isinstance(values, list):
        return kinds.CategoricalDistribution(list(map(json.dumps, values)))
    if isinstance(values.low, int) and isinstance(values.high, int):
        return kinds.IntDistribution(values.low, values.high, values.log)
    return kinds.FloatDistribution(values.low, values.high, values.log)


def _contains_value(values: Range | list[Any], value: Any) -> bool:
    if isinstance(values, list):
        return json.dumps(value) in map(json.dumps, values)
    return isinstance(value, int | float) and values.low <= value <= values.high
