"""Runs each job in its own process, so that a crash loses only that job."""

import multiprocessing
import os
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, as_completed
from dataclasses import dataclass
from typing import Any

import torch
from pebble import ProcessExpired, ProcessPool
from threadpoolctl import threadpool_limits

from recbole_xling.utils.errors import UserError, get_first_line

CAN_FORK = "forkserver" in multiprocessing.get_all_start_methods()
PRELOADED_MODULES = ["recbole_xling.training.pipeline", "torch._dynamo", "torch.utils.tensorboard"]
"""Importing these takes longer than many runs do."""


@dataclass(frozen=True)
class Failure:
    message: str
    trace: str = ""
    """Empty for a UserError."""


def run_jobs(
    function: Callable[[Any], Any], jobs: Mapping[str, Any], workers: int
) -> Iterator[tuple[str, Any]]:
    """Yield each job's name with `function(job)` or a Failure, in the order of completion."""
    if not jobs:
        return
    context: Any = multiprocessing.get_context("forkserver" if CAN_FORK else "spawn")
    if CAN_FORK:
        context.set_forkserver_preload(PRELOADED_MODULES)
    thread_count = max(1, torch.get_num_threads() // workers)
    pool = ProcessPool(min(workers, len(jobs)), 1, _initialize_worker, [thread_count], context)
    try:
        names: dict[Future[Any], str] = {
            pool.schedule(_run_job, [function, job]): name for name, job in jobs.items()
        }
        for future in as_completed(names):
            try:
                outcome = future.result()
            except ProcessExpired as error:
                outcome = Failure(
                    f"Its process died with status {error.exitcode}. Did memory run out?"
                )
            yield names[future], outcome
    finally:
        pool.stop()
        pool.join()


def _initialize_worker(thread_count: int) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    threadpool_limits(thread_count)
    torch.set_num_threads(thread_count)


def _run_job(function: Callable[[Any], Any], job: Any) -> Any:
    try:
        return function(job)
    except (UserError, OSError) as error:
        return Failure(str(error))
    except Exception as error:
        return Failure(f"{type(error).__name__}: {get_first_line(error)}", traceback.format_exc())


def _exit_with_parent() -> None:
    """An orphan would keep its run's directory locked against the command that resumes it."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
