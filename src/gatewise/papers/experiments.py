"""The registry of experiments, and running one."""

import pkgutil
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from gatewise.exceptions import ParameterError
from gatewise.papers.context import ProtocolContext, ProtocolLimits
from gatewise.papers.results import Claim, MetricRow, ProtocolResult
from gatewise.parallel.cache_keys import get_environment_versions

EXPERIMENTS = {
    "sign-language": "sst.sign_language:EXPERIMENT",
    "gait": "sst.gait:EXPERIMENT",
    "wisdm": "sst.activities:WISDM",
    "uci-har": "sst.activities:UCI_HAR",
    "gold": "sst.gold:EXPERIMENT",
    "nipuna-ccnn": "nipuna.ccnn:EXPERIMENT",
    "nipuna-gradients": "nipuna.gradients:EXPERIMENT",
    "curves": "curves:EXPERIMENT",
}
"""The ``module:attribute`` of each `Experiment` in this package. Only the requested one is imported."""


@dataclass(frozen=True)
class Experiment:
    """A published experiment.

    Attributes:
        title: The heading of the report.
        protocols: The functions that run it, by name: "published", "fair", and "claims" for qualitative claims.
        quick_limits: Limits under which all protocols together take about a minute.
        assumptions: A sentence for each choice that the paper leaves unspecified.
    """

    title: str
    protocols: Mapping[str, Callable[[ProtocolContext], ProtocolResult]]
    quick_limits: ProtocolLimits
    assumptions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reproduction:
    """A finished run of an experiment.

    Attributes:
        name: The experiment's key in `EXPERIMENTS`.
        experiment: Its definition.
        results: The result of each protocol that was run.
        quick: Whether the experiment's quick limits were applied.
        seconds: The elapsed time.
        command: The command line that repeats the run.
    """

    name: str
    experiment: Experiment
    results: dict[str, ProtocolResult]
    quick: bool
    seconds: float
    command: str = ""

    @property
    def rows(self) -> list[MetricRow]:
        """The metrics of all protocols."""
        return [row for result in self.results.values() for row in result.rows]

    @property
    def claims(self) -> list[Claim]:
        """The claims of all protocols."""
        return [claim for result in self.results.values() for claim in result.claims]

    def to_json(self) -> dict[str, Any]:
        """Return the content of a result file, which has no plots."""
        return {
            "experiment": self.name,
            "title": self.experiment.title,
            "command": self.command,
            "quick": self.quick,
            "reduced": self.quick or any(result.reduced for result in self.results.values()),
            "protocols": {
                name: {"reduced": result.reduced, "stand_in": result.stand_in, "notes": result.notes}
                for name, result in self.results.items()
            },
            "rows": [row.to_json() for row in self.rows],
            "claims": [claim.to_json() for claim in self.claims],
            "ours": list(self.experiment.assumptions),
            "seconds": round(self.seconds, 1),
            "versions": get_environment_versions(),
        }


def find_experiment(name: str) -> Experiment:
    """Import and return the experiment whose key in `EXPERIMENTS` is `name`."""
    if name not in EXPERIMENTS:
        raise ParameterError(f"unknown experiment {name!r}; expected one of {', '.join(EXPERIMENTS)}")
    experiment: Experiment = pkgutil.resolve_name(f"{__package__}.{EXPERIMENTS[name]}")
    return experiment


def run_experiment(
    name: str, context: ProtocolContext, protocols: Iterable[str] = (), quick: bool = False
) -> Reproduction:
    """Run an experiment, and label each metric and claim with the limits that reduced it.

    Args:
        name: A key of `EXPERIMENTS`.
        context: The settings. Each protocol gets its own copy.
        protocols: The names of the protocols to run. Empty runs all.
        quick: Whether the experiment's `quick_limits` apply where `context` sets no limit.

    Returns:
        The results of the protocols, in the requested order.

    Raises:
        ParameterError: If the experiment or a protocol is unknown.
    """
    experiment, start = find_experiment(name), time.perf_counter()
    protocols = list(dict.fromkeys(protocols)) or list(experiment.protocols)
    if unknown := [protocol for protocol in protocols if protocol not in experiment.protocols]:
        raise ParameterError(f"{name} has no protocol {unknown[0]!r}; expected {' or '.join(experiment.protocols)}")
    results = {}
    for protocol in protocols:
        run_context = replace(context, limits=experiment.quick_limits | context.limits if quick else context.limits)
        result = experiment.protocols[protocol](run_context)
        results[protocol] = _annotate_result(result, protocol, run_context, quick)
    return Reproduction(name, experiment, results, quick, time.perf_counter() - start)


def _annotate_result(result: ProtocolResult, protocol: str, context: ProtocolContext, quick: bool) -> ProtocolResult:
    reduced = context.reduced

    def annotate_claim(claim: Claim) -> Claim:
        claim = replace(claim, protocol=protocol, reduced=reduced)
        if result.stand_in:
            reason = "the data is a stand-in"
        elif quick and reduced:
            reason = "the run is reduced"
        elif reduced and claim.statement == "does not hold":
            reason = "the run is reduced, but speaks against it"
        else:
            return claim
        return replace(claim, statement="cannot be tested here", reason=reason)

    rows = [replace(row, protocol=protocol, reduced=reduced) for row in result.rows]
    notes = list(dict.fromkeys([*context.notes, *result.notes]))
    return replace(result, rows=rows, claims=list(map(annotate_claim, result.claims)), notes=notes, reduced=reduced)
