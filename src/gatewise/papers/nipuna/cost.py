"""The paper's claim that NIPUNA is cheaper to compute than other modern activations."""

from functools import partial

import numpy as np
import torch
from scipy.stats import ttest_1samp
from torch import Tensor, nn

from gatewise._utils.timing import time_interleaved
from gatewise.kernels.backends.reference import disable_fused_activations
from gatewise.nn import NIPUNA
from gatewise.papers.nipuna.common import TrainableSwish
from gatewise.papers.results import Claim, ProtocolResult, evaluate_claim
from gatewise.papers.trials import make_metric_row
from gatewise.parallel.job import use_single_thread

_SHAPE = (256, 512)  # One batch in the dense network's first layer.
_REPEAT_COUNT = 7


def measure_cost() -> ProtocolResult:
    """Time a forward and a backward pass of each activation on one CPU thread, in microseconds."""
    modules = {"relu": nn.ReLU(), "elu": nn.ELU(), "selu": nn.SELU(), "swish": TrainableSwish(), "nipuna": NIPUNA()}
    x = torch.randn(_SHAPE, generator=torch.Generator().manual_seed(0)).requires_grad_()
    runs = {name: partial(_run_forward_and_backward, module, x) for name, module in modules.items()}
    runs |= {f"{name}, plain torch": partial(disable_fused_activations()(runs[name])) for name in ("swish", "nipuna")}
    with use_single_thread():
        repeats = [time_interleaved(runs, rounds=1, seconds_per_turn=0.02) for _ in range(_REPEAT_COUNT)]
    times = {name: 1e6 * np.array([repeat[name].median for repeat in repeats]) for name in runs}

    def compare_cost(baseline: str) -> Claim:
        log_ratios = np.log(times["nipuna"] / times[baseline.lower()])
        low, high = ttest_1samp(log_ratios, 0).confidence_interval()
        ratios = np.exp([log_ratios.mean(), low, high])
        evidence = "NIPUNA takes {:.2f} times as long ({:.2f} to {:.2f})".format(*ratios)
        return evaluate_claim(f"NIPUNA is cheap to compute: cheaper than {baseline}", evidence, -high, -low)

    note = (
        f"Times are of a forward and a backward pass over {_SHAPE[0]} x {_SHAPE[1]} values on one CPU thread, "
        "interleaved. NIPUNA and Swish both train a beta, and run as gatewise's fused kernels unless marked; the "
        "others are torch's own kernels."
    )
    rows = [make_metric_row(name, "microseconds", values) for name, values in times.items()]
    return ProtocolResult(rows, [compare_cost("Swish"), compare_cost("ReLU")], notes=[note])


def _run_forward_and_backward(module: nn.Module, x: Tensor) -> None:
    torch.autograd.grad(module(x), [x, *module.parameters()], x.detach())
