"""`run_jobs`: cache lookup, dispatch to a back end, and recovery from dead workers."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import partial

from gatewise._utils.files import StrPath
from gatewise._utils.formatting import get_option_formatter
from gatewise.exceptions import GatewiseWarning
from gatewise.parallel.cache import ResultCache
from gatewise.parallel.cache_keys import ENVIRONMENT_DIGEST, compute_digest
from gatewise.parallel.dask_backend import get_dask_client, run_on_dask
from gatewise.parallel.job import JobFunction, JobResult, execute_job
from gatewise.parallel.joblib_backend import count_workers, run_on_joblib
from gatewise.parallel.progress import show_job_progress

type _Backend[Job] = Callable[[list[Job]], Iterator[tuple[Job, JobResult]]]

_DASK_ATTEMPT_COUNT = 3  # A cluster also loses workers for reasons that are unrelated to the job.
_WORKER_DIED_MESSAGE = "the worker process exited unexpectedly, possibly because it ran out of memory"
_ENVIRONMENT_MISMATCH_MESSAGE = (
    "Some fits ran on another processor type, or with another version of gatewise or its libraries, than this process. "
    "Their scores may differ from those of a local run, so they were not cached."
)


def run_jobs[Data, Job: Hashable](
    function: JobFunction[Data, Job],
    data: Data,
    jobs: Mapping[Job, str | None],
    *,
    cache: bool | StrPath | None = True,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> dict[Job, JobResult]:
    """Call ``function(data, job)`` for each job that is not cached, on joblib's active back end.

    Each job runs on one thread in float32, and is cached as soon as it succeeds, so an interrupted run can resume.
    A job that raises or kills its worker does not affect the others. The jobs' warnings are emitted again here.

    Args:
        function: A picklable function that returns a JSON object.
        data: The argument that all jobs share. It is sent to each Dask worker once.
        jobs: Each job and its cache key, a `compute_digest` of everything that the result depends on. A job whose key
            is None is not cached. The runner adds the digest of the code and the library versions.
        cache: The cache directory, True for the default one, or False for no cache.
        n_jobs: The number of workers, as in joblib.
        verbose: Whether to show progress on standard error.

    Returns:
        The result of each job, in the order of `jobs`.

    Raises:
        ParameterError: If `n_jobs` is invalid.

    Examples:
        >>> results = run_jobs(lambda base, n: {"power": base**n}, 2, {3: None, 4: None}, cache=False)
        >>> results[4].value
        {'power': 16}
    """
    result_cache = ResultCache(cache)
    keys = {job: key and compute_digest(ENVIRONMENT_DIGEST, key) for job, key in jobs.items()}
    results = {job: JobResult(value) for job in jobs if (value := result_cache.load_entry(keys[job])) is not None}
    pending = [job for job in jobs if job not in results]
    worker_count = count_workers(n_jobs, len(pending))
    execute = partial(execute_job, function, data, get_option_formatter())
    if get_dask_client() is None:
        backend, attempt_count = partial(run_on_joblib, execute, worker_count=worker_count), 1
    else:
        backend, attempt_count = partial(run_on_dask, execute), _DASK_ATTEMPT_COUNT
    new_results = _run_with_recovery(backend, pending, worker_count, attempt_count)
    if verbose:
        new_results = show_job_progress(new_results, len(jobs), len(results), worker_count)
    for job, result in new_results:
        results[job] = result
        # Errors are not cached because they may be transient, and warnings because they may quote the user's data.
        if not result.error and result.environment_digest == ENVIRONMENT_DIGEST:
            result_cache.store_entry(keys[job], result.value)
    messages = [message for job in pending for message in results[job].warning_messages]
    if any(results[job].environment_digest != ENVIRONMENT_DIGEST for job in pending):
        messages.append(_ENVIRONMENT_MISMATCH_MESSAGE)
    for message in dict.fromkeys(messages):
        warnings.warn(message, GatewiseWarning, stacklevel=3)
    return {job: results[job] for job in jobs}


def _run_with_recovery[Job: Hashable](
    backend: _Backend[Job], jobs: list[Job], worker_count: int, attempt_count: int
) -> Iterator[tuple[Job, JobResult]]:
    """A dead worker aborts all jobs. Repeat those that were running one at a time, to isolate the cause."""
    pending = dict.fromkeys(jobs)
    while pending:
        try:
            for job, result in backend(list(pending)):
                del pending[job]
                yield job, result
        except BrokenProcessPool:
            for job in list(pending)[:worker_count]:
                del pending[job]
                yield job, _run_single_job(backend, job, attempt_count)


def _run_single_job[Job](backend: _Backend[Job], job: Job, attempt_count: int) -> JobResult:
    """Run `job`, and report it as failed if its worker dies in every attempt."""
    for _ in range(attempt_count):
        with suppress(BrokenProcessPool):
            [(_, result)] = backend([job])
            return result
    return JobResult(error=_WORKER_DIED_MESSAGE)
