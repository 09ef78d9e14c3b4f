"""The execution of one job, with a result that does not depend on the process or thread that runs it."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from sklearn import config_context
from threadpoolctl import threadpool_limits

from gatewise._utils.formatting import OptionFormatter, use_option_formatter
from gatewise.parallel.cache_keys import ENVIRONMENT_DIGEST

type JobFunction[Data, Job] = Callable[[Data, Job], dict[str, Any]]

# Torch's generator and thread count are global, so the jobs in one process must not overlap.
_PROCESS_LOCK = threading.Lock()


@dataclass(frozen=True)
class JobResult:
    """The result of one job. Only `value` is cached.

    Attributes:
        value: The JSON object that the job function returned. Empty if the job failed.
        error: The type and message of the exception, or None if the job succeeded.
        seconds: The wall-clock time of the job.
        warning_messages: The distinct warnings that the job emitted.
        environment_digest: `ENVIRONMENT_DIGEST` of the process that ran the job.
    """

    value: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    seconds: float = 0.0
    warning_messages: tuple[str, ...] = ()
    environment_digest: str | None = ENVIRONMENT_DIGEST


def execute_job[Data, Job](
    function: JobFunction[Data, Job], data: Data, formatter: OptionFormatter, job: Job
) -> JobResult:
    """Call ``function(data, job)``. An exception becomes `JobResult.error`, so that it does not abort other jobs."""
    with _PROCESS_LOCK, use_single_thread(), _use_default_settings(), use_option_formatter(formatter):
        start = time.perf_counter()
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as records:
            try:
                value = function(data, job)
            except Exception as error:
                return JobResult({}, f"{type(error).__name__}: {error}", time.perf_counter() - start)
        messages = tuple(dict.fromkeys(str(record.message) for record in records))
        return JobResult(value, None, time.perf_counter() - start, messages)


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit torch, BLAS and OpenMP to one thread within the block. The thread count changes how sums are rounded."""
    thread_count = torch.get_num_threads()
    try:
        with threadpool_limits(1):
            torch.set_num_threads(1)
            yield
    finally:
        torch.set_num_threads(thread_count)


@contextmanager
def _use_default_settings() -> Iterator[None]:
    """Override the caller's dtype, autocast and metadata routing, which neither a worker nor the cache key knows."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.autocast("cpu", enabled=False), config_context(enable_metadata_routing=False):
            yield
    finally:
        torch.set_default_dtype(dtype)
