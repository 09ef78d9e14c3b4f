"""The number of finished jobs and the remaining time, on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress

from gatewise.parallel.job import JobResult

_LOG_INTERVAL_SECONDS = 10


def show_job_progress[Job](
    results: Iterator[tuple[Job, JobResult]], total: int, cached_count: int, worker_count: int
) -> Iterator[tuple[Job, JobResult]]:
    """Yield `results` while showing a progress bar in a terminal, or periodic lines in a log or a notebook."""
    is_terminal = sys.stderr.isatty()
    console = Console(stderr=True)
    bar = Progress(BarColumn(20), "{task.description}", console=console, auto_refresh=False, redirect_stdout=False)
    task = bar.add_task("", total=total)
    pending_count, finished_count, failed_count, job_seconds = total - cached_count, 0, 0, 0.0
    start = last_shown = time.monotonic()

    def show_status(status: str) -> None:
        counts = ((cached_count, "from the cache"), (failed_count, "failed"))
        details = "".join(f", {count} {label}" for count, label in counts if count)
        line = f"Fits: {cached_count + finished_count} of {total}{details}; {status}"
        if is_terminal:
            bar.update(task, completed=cached_count + finished_count, description=line, refresh=True)
        else:
            print(line, file=sys.stderr, flush=True)

    with bar if is_terminal else nullcontext():
        show_status(f"{pending_count} to run, {worker_count} at a time" if pending_count else "none to run")
        for finished_count, (job, result) in enumerate(results, 1):
            yield job, result
            failed_count += bool(result.error)
            job_seconds += result.seconds
            now, remaining_count = time.monotonic(), pending_count - finished_count
            if not remaining_count:
                show_status(f"took {timedelta(seconds=round(now - start))}")
            elif is_terminal or finished_count == 1 or now - last_shown >= _LOG_INTERVAL_SECONDS:
                # Elapsed time would include the start-up of the workers and miss the jobs in progress.
                seconds = job_seconds / finished_count * max(remaining_count / worker_count, 1)
                show_status(f"about {timedelta(seconds=round(seconds))} left")
                last_shown = now
