"""Running jobs on joblib's Dask back end."""

import operator
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any

import joblib
from joblib.parallel import get_active_backend

from gatewise.exceptions import MissingDependencyError, ParameterError


@contextmanager
def use_dask_cluster(address: str) -> Iterator[None]:
    """Make a Dask cluster joblib's back end within the block.

    Args:
        address: The address of the scheduler, such as ``tcp://10.0.0.1:8786``.

    Raises:
        MissingDependencyError: If the ``dask`` extra is not installed.
        ParameterError: If `address` is malformed.
        OSError: If the scheduler cannot be reached.
    """
    try:
        from distributed import Client
        from distributed.comm import get_address_host
    except ImportError as error:
        raise MissingDependencyError("A Dask cluster needs an extra: pip install 'gatewise[dask]'") from error
    try:
        get_address_host(address)
    except ValueError as error:
        raise ParameterError(f"Invalid Dask scheduler address {address!r}: {error}") from error
    with Client(address), joblib.parallel_config(backend="dask"):
        yield


def get_dask_client() -> Any:
    """Return the client of joblib's active back end, or None if that back end is not Dask."""
    client = getattr(get_active_backend()[0], "client", None)
    return client if hasattr(client, "scatter") else None


@contextmanager
def scatter_data(data: object) -> Iterator[Any]:
    """Scatter `data` on the active Dask cluster and yield its future. Each worker fetches it at most once."""
    client, worker_count = get_dask_client(), joblib.effective_n_jobs(-1)  # This waits for a first worker.
    try:
        future = client.scatter(data, hash=False)
    except OSError as error:
        raise BrokenProcessPool(f"the connection closed while the data was scattered: {error}") from error
    # Dask keeps no more replicas than there are waiting tasks, and would drop a worker's replica between two jobs.
    # These tasks require a resource that no worker has, so they wait until they are cancelled or this process exits.
    placeholders = [client.submit(id, future, resources={"gatewise-hold": 1}, pure=False) for _ in range(worker_count)]
    try:
        yield future
    finally:
        client.cancel([*placeholders, future])


def run_on_dask[Job, Result](function: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[tuple[Job, Result]]:
    """Yield each job and ``function(job)`` as the active Dask cluster finishes it.

    `function` is scattered with the data that is bound to it. The tasks bypass `joblib.Parallel`, which cannot
    report a task that Dask has cancelled.

    Raises:
        BrokenProcessPool: After the other results, if some jobs were lost with a worker. Dask cannot recompute
            scattered data, so it cancels every job when the last replica is lost.
    """
    from distributed import KilledWorker, as_completed

    client, options = get_dask_client(), get_active_backend()[0].submit_kwargs | {"pure": False}
    lost_count = 0
    with scatter_data(function) as function_future:
        futures = {client.submit(operator.call, function_future, job, **options): job for job in jobs}
        try:
            for future in as_completed(futures, loop=client.loop):
                try:
                    result = future.result()
                except (CancelledError, KilledWorker):
                    lost_count += 1
                else:
                    yield futures[future], result
        finally:
            client.cancel(list(futures))
    if lost_count:
        raise BrokenProcessPool(f"{lost_count} of {len(jobs)} jobs were lost with a Dask worker")
