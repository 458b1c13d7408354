"""`recbole-xling benchmark`."""

from tabulate import tabulate

from recbole_xling.experiments.benchmark.index import merge_with_earlier_runs
from recbole_xling.experiments.benchmark.report import REPORT_FILE, RUNS_FILE, write_report
from recbole_xling.experiments.benchmark.runner import execute_plan
from recbole_xling.experiments.benchmark.studies import Plan
from recbole_xling.training.pipeline import configure_logging
from recbole_xling.training.run_directory import DEFAULT_PARENT, lock_directory
from recbole_xling.utils.errors import UserError


def run_benchmark(plan: Plan, workers: int) -> tuple[str, bool]:
    """Return the summary to print, and whether every run finished."""
    common = plan.common
    directory = common.output_dir or DEFAULT_PARENT / f"benchmark-{common.task}"
    with configure_logging(common.state), lock_directory(directory):
        runs = execute_plan(plan, directory, workers)
        failed = [run for run in runs if run.error]
        if len(failed) == len(runs):
            raise UserError(failed[0].error)
        tables = write_report(
            directory, plan.common, *merge_with_earlier_runs(directory, plan, runs)
        )
    parts = [
        f"{table.caption}\n{tabulate(table.rows, table.header, disable_numparse=True)}"
        for table in tables
    ]
    if failed:
        parts.append(
            f"{len(failed)} of {len(runs)} runs failed, the first with: {failed[0].error}\n"
            f"{directory / RUNS_FILE} has every cause. The same command tries them again."
        )
    return "\n\n".join([*parts, f"The report is {directory / REPORT_FILE}"]), not failed
