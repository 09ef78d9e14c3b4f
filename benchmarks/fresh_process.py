"""Call a function in a process that has imported torch and done nothing else."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Literal

import torch


def call_in_fresh_process[Result](
    start_method: Literal["spawn", "forkserver"], function: Callable[..., Result], *args: object
) -> Result:
    """A fork server imports torch only once, but its children incur page faults that a new process would not."""
    context = multiprocessing.get_context(start_method)
    context.set_forkserver_preload(["torch"])
    with ProcessPoolExecutor(1, context, torch.set_num_threads, (torch.get_num_threads(),)) as pool:
        return pool.submit(function, *args).result()
