"""The papers' plots of their activations and derivatives, and a check of the printed derivative formulas."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from torch import nn

from gatewise import plots
from gatewise.nn import NIPUNA
from gatewise.papers.context import ProtocolContext
from gatewise.papers.experiments import Experiment
from gatewise.papers.results import Claim, MetricRow, PlotSpec, ProtocolResult
from gatewise.plots import evaluate_activation

_TOLERANCE = 1e-5  # Far above float32 rounding on these values, and far below the effect of a wrong formula.

# Claim: the activation's name, and the derivative as the paper prints it.
_PRINTED_DERIVATIVES: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "SST, section 4.1(b): SS' = 2 s": ("squared_sigmoid", lambda x: 2 * expit(x)),
    "SST, Eq. 4: SS' = 2 s² (1 - s)": ("squared_sigmoid", lambda x: 2 * expit(x) ** 2 * (1 - expit(x))),
    "SST, Eq. 7, with sec read as sech: ST' = 2 |tanh| sech²": (
        "squared_tanh",
        lambda x: 2 * abs(np.tanh(x)) / np.cosh(x) ** 2,
    ),
    "NIPUNA, Eq. 8: f' = 1 from 0 up, else eˣ (x + eˣ + 1) / (eˣ + 1)²": (
        "nipuna",
        lambda x: np.where(x >= 0, 1, np.exp(x) * (x + np.exp(x) + 1) / (np.exp(x) + 1) ** 2),
    ),
}


def run_published(context: ProtocolContext) -> ProtocolResult:
    """Plot the papers' figures, and check their derivatives against autograd."""
    x, functions = _make_grid(context), {name: name for name in ("sigmoid", "tanh", "relu")}
    plot_specs = [
        *_make_plots("SST, Figure 3(a)", ["sigmoid", "squared_sigmoid"]),
        *_make_plots("SST, Figure 3(b)", ["tanh", "squared_tanh"]),
        *_make_plots("NIPUNA, Figure 1", ["relu", "nipuna", "swish"], "Beta is 1."),
        *_make_plots(
            "NIPUNA, Figure 2", {**functions, "leaky_relu": nn.LeakyReLU(0.1), "swish": "swish", "nipuna": "nipuna"}
        ),
    ]
    claims = [_check_derivative(x, claim, *formula) for claim, formula in _PRINTED_DERIVATIVES.items()]
    note = "x is in [-8, 8], and s is the sigmoid. The papers plot these functions, but print no values."
    rows = _summarize_functions(x, "squared_sigmoid", "squared_tanh", "nipuna")
    return ProtocolResult(rows, [*claims, _check_corner()], plot_specs, [note])


def run_fair(context: ProtocolContext) -> ProtocolResult:
    """Plot the control functions that the papers omit."""
    plot_specs = [
        *_make_plots(
            "SS and a shifted sigmoid",
            ["sigmoid", "squared_sigmoid", "shifted_sigmoid"],
            "A sigmoid shifted by ln 3 also starts a gate at 0.25, with no squaring.",
        ),
        *_make_plots("NIPUNA for several values of beta", {f"beta {beta:g}": NIPUNA(beta) for beta in (1, 0.5, 2, 10)}),
    ]
    note = "Nothing here is random or trained, so this protocol only adds the controls that the papers omit."
    rows = _summarize_functions(_make_grid(context), "sigmoid", "shifted_sigmoid", "tanh", "relu", "swish")
    return ProtocolResult(rows, [], plot_specs, [note])


def _make_plots(title: str, functions: Any, caption: str = "") -> list[PlotSpec]:
    draw = partial(plots.activations, functions)
    return [PlotSpec(title, draw, caption), PlotSpec(f"{title}: derivatives", partial(draw, derivative=True))]


def _make_grid(context: ProtocolContext) -> NDArray[np.float64]:
    return np.linspace(-8, 8, context.apply_limit("samples", 160_001))


def _summarize_functions(x: NDArray[np.float64], *names: str) -> list[MetricRow]:
    rows = []
    for name in names:
        values, slopes = (evaluate_activation(name, x, derivative) for derivative in (False, True))
        [at_zero] = evaluate_activation(name, np.zeros(1), derivative=False)
        metrics = {"value_at_0": at_zero, "lowest_value": values.min(), "steepest_slope": slopes.max()}
        rows += [MetricRow(name, metric, round(float(value), 5)) for metric, value in metrics.items()]
    return sorted(rows, key=lambda row: row.metric)


def _check_derivative(x: NDArray[np.float64], claim: str, name: str, derivative: Callable[[Any], Any]) -> Claim:
    max_error = np.abs(evaluate_activation(name, x, derivative=True) - derivative(x)).max()
    evidence = f"its maximum difference from autograd's derivative is {max_error:.2g}"
    return Claim(claim, evidence, "holds" if max_error < _TOLERANCE else "does not hold")


def _check_corner() -> Claim:
    left, right = evaluate_activation("squared_tanh", np.array([-1e-7, 1e-7]), derivative=True)
    evidence = f"the slope is {left:.6f} just below 0, and {right:.6f} just above"
    return Claim("SST: ST has a corner at 0", evidence, "holds" if abs(left - right) > _TOLERANCE else "does not hold")


EXPERIMENT = Experiment(
    "Both papers' functions and their derivatives", {"published": run_published, "fair": run_fair}, {"samples": 16_001}
)
