"""The models' results file: a row for each set, model and seed, which a later run replaces one at a time."""

from pathlib import Path

from benchmarks import results
from benchmarks.results import Results, Row

RESULTS_FILE = Path(__file__).with_name("results.json")

RunKey = tuple[str, str, int]


def load_results(path: Path = RESULTS_FILE) -> Results:
    return results.load_results(path) if path.exists() else {"machine": None, "versions": {}, "runs": []}


def get_run_key(row: Row) -> RunKey:
    return row["set"], row["model"], row["seed"]


def find_finished_runs(recorded: Results, machine: Row, timed: bool) -> set[RunKey]:
    """Return the keys of the recorded runs. If `timed`, only those with timings from `machine` count."""
    return {
        get_run_key(row)
        for row in recorded["runs"]
        if not timed or ("seconds" in row and recorded["machine"] == machine)
    }


def merge_row(recorded: Results, machine: Row, row: Row) -> Results:
    """Return `recorded` with `row` inserted or replaced. Timings from other hardware are dropped as incomparable."""
    if "seconds" not in row:
        machine = recorded["machine"] or machine
    runs = {get_run_key(run): run if recorded["machine"] == machine else drop_timings(run) for run in recorded["runs"]}
    runs[get_run_key(row)] = {name: value for name, value in row.items() if name != "versions"}
    versions = recorded["versions"] | {row["model"]: row["versions"]}
    return {"machine": machine, "versions": versions, "runs": sorted(runs.values(), key=get_run_key)}


def drop_timings(row: Row) -> Row:
    return {name: value for name, value in row.items() if name != "seconds"}
