"""Running jobs through `joblib.Parallel`."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import joblib
from joblib.parallel import LokyBackend, get_active_backend

from gatewise.exceptions import ParameterError
from gatewise.parallel.watchdog import initialize_worker

# Excludes torch's many objects from the garbage collections that a worker runs between jobs and at exit.
_freeze_gc_once = cache(gc.freeze)


def count_workers(n_jobs: int | None, job_count: int) -> int:
    """Resolve joblib's `n_jobs` to at least 1, at most `job_count`, and at most one local process for each core."""
    try:
        worker_count: int = joblib.effective_n_jobs(n_jobs)
    except ValueError as error:
        raise ParameterError(f"n_jobs must be None or a nonzero integer, got {n_jobs!r}") from error
    if isinstance(get_active_backend()[0], LokyBackend):
        worker_count = min(worker_count, joblib.cpu_count())
    return max(min(worker_count, job_count), 1)


def run_on_joblib[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job], worker_count: int
) -> Iterator[tuple[Job, Result]]:
    """Yield each job and ``function(job)`` as joblib's active back end finishes it."""
    backend, options = get_active_backend()[0], {}
    if isinstance(backend, LokyBackend):
        # A worker that never gets a task would otherwise outlive a killed parent.
        user_initializer = backend.backend_kwargs.get("initializer"), backend.backend_kwargs.get("initargs", ())
        options = {"initializer": initialize_worker, "initargs": (os.getpid(), *user_initializer)}
    pool = joblib.Parallel(worker_count, return_as="generator_unordered", batch_size=1, pre_dispatch="all", **options)
    tasks = (joblib.delayed(_run_task)(index, function, job, os.getpid()) for index, job in enumerate(jobs))
    for index, result in pool(tasks):
        yield jobs[index], result


def _run_task(index: int, function: Callable[[Any], Any], job: object, caller_pid: int) -> tuple[int, Any]:
    if os.getppid() == caller_pid:
        _freeze_gc_once()
    return index, function(job)
