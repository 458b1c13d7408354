"""Decides which events train, validate and test. docs/protocol.md states the rules."""

from dataclasses import replace
from datetime import UTC, datetime
from enum import StrEnum

import numpy as np
import pandas as pd

from recbole_xling.config.settings import ProtocolSettings
from recbole_xling.formats.log import ClickLog, format_row_statistics
from recbole_xling.formats.sample import NOT_SAMPLED, UserSample
from recbole_xling.live.traffic import HOUR
from recbole_xling.split.negatives import NegativeSampler, Stratum, build_candidates
from recbole_xling.utils.errors import UserError
from recbole_xling.utils.hashing import hash_rows

EVALUATION_SHARE = 0.15
VALIDATION_SHARE = 0.4
ACTIVE_CLICKS = 4
TRAINING_USER, SHORT_HISTORY = "evaluation period of a training user", "under min_history"
NO_NEGATIVE, OUTSIDE_POOL = "no negative", "article outside negative_pool"


class TooFewUsersError(UserError):
    """The evaluation period has no validation user or no test user."""


class Split(StrEnum):
    SOURCE = "source"
    TRAIN = "train"
    VALID = "valid"
    TEST = "test"


def get_evaluation_start(log: ClickLog, settings: ProtocolSettings) -> float:
    """Return the timestamp at which the target's evaluation period starts."""
    times, held_out = log.events["time"], log.events["held_out"]
    if held_out.any():
        evaluation_start = float(times[held_out].min())
        if (times[~held_out] >= evaluation_start).any():
            raise UserError(
                "The target's training split runs until "
                f"{format_iso_time(times[~held_out].max())}, but its evaluation split starts at "
                f"{format_iso_time(evaluation_start)}. Training has to end first."
            )
        return evaluation_start
    if settings.evaluate_from is None:
        return float(times.iloc[int(len(times) * (1 - EVALUATION_SHARE))])
    if not times.min() < settings.evaluate_from.timestamp() <= times.max():
        raise UserError(
            f"evaluate_from is {settings.evaluate_from.isoformat()}, but the target's log runs "
            f"from {format_iso_time(times.min())} to {format_iso_time(times.max())}."
        )
    return settings.evaluate_from.timestamp()


def split_source(full_log: ClickLog, settings: ProtocolSettings, until: float = np.inf) -> ClickLog:
    """Return the source's training events, with `split` on each and `known` on its articles."""
    until = min(until, _to_unix_time(settings.source_until, np.inf))
    log = _add_event_indices(full_log)
    log = log.filter_events(
        log.events["time"] >= _to_unix_time(settings.source_from, 0), "before source_from"
    )
    log = log.filter_events(log.events["time"] < until, "from source_until on")
    user_ids = log.user_ids[log.events["user"]]
    log = log.filter_events(
        UserSample(settings.source_users, settings.seed).add_users(user_ids), NOT_SAMPLED
    )
    log = _keep_rankable_events(_add_negatives(log, full_log, settings))
    if log.events.empty:
        raise UserError(f"The source has no click to train on. {_format_drop_reasons(log)}")
    return _finalize_split(log, Split.SOURCE, known=log.get_articles_before())


def split_clickless_target(full_log: ClickLog) -> ClickLog:
    """Split a target without clicks. Nothing is evaluated, so all of its articles are known."""
    return _finalize_split(
        _keep_rankable_events(full_log),
        Split.TRAIN,
        known=np.ones(len(full_log.articles), dtype=bool),
    )


def split_target(
    full_log: ClickLog, settings: ProtocolSettings, evaluation_start: float
) -> ClickLog:
    """Return the target's events with their `split`, and `known` on articles seen before
    `evaluation_start`.

    The users' roles depend on `split_seed`, and not on `seed` or on the sampled negatives. Nothing
    here depends on the number of shots, unless that is `all`.
    """
    known = full_log.get_articles_before(evaluation_start)
    log = _add_event_indices(full_log)
    since = min(_to_unix_time(settings.train_from, 0), evaluation_start)
    log = log.filter_events(log.events["time"] >= since, "before train_from")
    log = log.filter_events(
        log.events["provided_history_length"] >= settings.min_history, SHORT_HISTORY
    )
    if log.has_impressions:
        log = _keep_rankable_events(log)

    trains = _sample_training_users(log, settings, evaluation_start)
    early, users = log.events["time"] < evaluation_start, log.events["user"]
    log = log.filter_events(~early | trains[users], "user not among target_users")
    if settings.shots != "all":
        early, users = log.events["time"] < evaluation_start, log.events["user"]
        log = log.filter_events(early | ~trains[users], TRAINING_USER)
    validates = _select_validation_users(log, settings.split_seed, evaluation_start)
    log = _keep_rankable_events(_add_negatives(log, full_log, settings))
    known |= log.get_articles_before(evaluation_start)  # A negative may have had no click yet.

    conditions = [log.events["time"] < evaluation_start, validates[log.events["user"]]]
    split = np.select(conditions, [Split.TRAIN, Split.VALID], Split.TEST)
    if not np.isin([Split.VALID, Split.TEST], split).all():
        raise _build_too_few_users_error(full_log, log, settings, evaluation_start)
    return _finalize_split(log, split, known)


def format_iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def _to_unix_time(timestamp: datetime | None, default: float) -> float:
    return timestamp.timestamp() if timestamp else default


def _add_event_indices(log: ClickLog) -> ClickLog:
    return replace(log, events=log.events.assign(event_index=np.arange(len(log.events))))


def _build_too_few_users_error(
    full_log: ClickLog, log: ClickLog, settings: ProtocolSettings, evaluation_start: float
) -> TooFewUsersError:
    dropped = log.statistics.to_json()["events"].get("dropped", {})
    advice = []
    if TRAINING_USER in dropped:
        half = full_log.events["user"].nunique() // 2
        lower = f", or lower target_users to {half} or less" * (half < int(settings.training_users))
        advice.append(f"Set shots=all to train and evaluate on all users{lower}.")
    if OUTSIDE_POOL in dropped and settings.negative_pool == "recent":
        advice.append("If users click older articles, raise negative_window_hours.")
    if SHORT_HISTORY in dropped:
        advice.append("Lower min_history.")
    if not full_log.events["held_out"].any():
        advice.append(
            "For more evaluation users, set evaluate_from earlier than "
            f"{format_iso_time(evaluation_start)}."
        )
    left = log.events["user"][log.events["time"] >= evaluation_start].nunique()
    return TooFewUsersError(
        f"Too few users: validation and test need one each, and the evaluation period has {left} "
        f"left of the log's {full_log.events['user'].nunique():,}. {' '.join(advice)}\n"
        + _format_drop_reasons(log)
    )


def _format_drop_reasons(log: ClickLog) -> str:
    return f"Its {format_row_statistics({'events': log.statistics.to_json()['events']})[0]}."


def _keep_rankable_events(log: ClickLog) -> ClickLog:
    log = log.filter_events(log.count_clicks_per_event() > 0, "no clicked article with a title")
    return log.filter_events(log.count_clicks_per_event() < log.candidates.lengths, NO_NEGATIVE)


def _sample_training_users(
    log: ClickLog, settings: ProtocolSettings, evaluation_start: float
) -> np.ndarray:
    """Return a mask of users: those with four clicks first, then the next most active."""
    training_clicks = log.count_clicks_per_event() * (log.events["time"] < evaluation_start)
    clicks = np.bincount(log.events["user"], training_clicks, minlength=len(log.user_ids))
    hashes = hash_rows(settings.split_seed, "target users", log.user_ids)
    order = np.lexsort((hashes, -np.minimum(clicks, ACTIVE_CLICKS)))
    is_sampled = np.zeros(len(clicks), dtype=bool)
    is_sampled[order[: None if settings.training_users == "all" else settings.training_users]] = (
        True
    )
    return is_sampled & (clicks > 0)


def _select_validation_users(log: ClickLog, split_seed: int, evaluation_start: float) -> np.ndarray:
    """Return a mask of users. The other users of the evaluation period are test users."""
    evaluated = np.unique(log.events["user"][log.events["time"] >= evaluation_start])
    order = np.argsort(hash_rows(split_seed, "validation", log.user_ids[evaluated]))
    mask = np.zeros(len(log.user_ids), dtype=bool)
    mask[evaluated[order[: round(VALIDATION_SHARE * len(evaluated))]]] = True
    return mask


def _add_negatives(log: ClickLog, full_log: ClickLog, settings: ProtocolSettings) -> ClickLog:
    if log.has_impressions:
        return log
    window = settings.negative_window_hours * HOUR
    sampler = NegativeSampler(
        full_log, settings.negative_pool, settings.sampled_negatives, settings.seed, window
    )
    strata = sampler.click_strata[log.events["event_index"]]
    log = log.filter_events(strata != Stratum.OUTSIDE_POOL, OUTSIDE_POOL)
    negatives = sampler.sample_negatives(log.events["event_index"].to_numpy())
    return replace(log, candidates=build_candidates(log.candidates["article"], negatives))


def _finalize_split(log: ClickLog, split: Split | np.ndarray, known: np.ndarray) -> ClickLog:
    """Drop what no event needs. Known articles come first, so new ones never renumber them."""
    needed = known | log.get_articles_before()
    log.statistics.apply_mask("articles", needed, "not seen by the events in use")
    order = np.concatenate([np.flatnonzero(known), np.flatnonzero(needed & ~known)])
    new_row = np.full(len(known), -1, dtype=np.int32)
    new_row[order] = np.arange(len(order))

    history_rows, histories = log.get_histories_for(log.events)
    user_rows, users = pd.factorize(log.events["user"].to_numpy())
    events = log.events.assign(split=split, history=history_rows, user=user_rows)
    return replace(
        log,
        articles=log.articles.assign(known=known).iloc[order].reset_index(drop=True),
        user_ids=log.user_ids[users],
        events=events.assign(id=_deduplicate_ids(events)),
        candidates=log.candidates.replace(article=new_row[log.candidates["article"]]),
        histories=histories.replace(article=new_row[histories["article"]]),
    )


def _deduplicate_ids(events: pd.DataFrame) -> pd.Series:
    # Adressa reuses event ids, and metrics recomputed from scores.tsv group by them.
    repeat = events.groupby(["split", "id"], sort=False).cumcount()
    return events["id"].where(repeat == 0, events["id"] + "#" + (repeat + 1).astype(str))
