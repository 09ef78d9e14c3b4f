"""A Rich progress bar for the training loop."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from torch import nn

from gatewise.training.loop import Callback, EpochMetrics


@contextmanager
def show_progress(epoch_count: int, title: str) -> Iterator[Callback]:
    """Show a progress bar on standard error. If that is not a terminal, only the final line is written.

    Args:
        epoch_count: The total of the bar.
        title: The label of the bar.

    Yields:
        The callback to pass to `train_network`.
    """
    columns = (title, BarColumn(), "epoch", MofNCompleteColumn(), "{task.description}", TimeElapsedColumn())
    # The refresh rate is low, since each redraw takes the GIL from the training loop.
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4, redirect_stdout=False) as progress:
        task = progress.add_task("", total=epoch_count)

        def update_progress(_: nn.Module, metrics: EpochMetrics) -> None:
            description = " ".join(f"{name} {value:.3f}" for name, value in metrics.items() if name != "epoch")
            progress.update(task, completed=metrics["epoch"], description=description)

        yield update_progress
