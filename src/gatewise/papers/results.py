"""The output of a protocol: metrics, claims and plots, with the JSON schema of the result files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

Statement = Literal["holds", "does not hold", "cannot be tested here"]

# JSON key: attribute. The result files fix the keys.
_ROW_SCHEMA = {
    "arm": "arm", "metric": "metric", "value": "value", "published": "published", "spread": "std", "runs": "run_count",
    "difference": "difference", "low": "low", "high": "high", "protocol": "protocol", "reduced": "reduced",
}  # fmt: skip
_CLAIM_SCHEMA = {
    "claim": "claim", "evidence": "evidence", "statement": "statement", "reason": "reason", "protocol": "protocol",
    "reduced": "reduced",
}  # fmt: skip


@dataclass(frozen=True)
class MetricRow:
    """One metric of one arm.

    Attributes:
        arm: The arm's label.
        metric: The metric's name. Accuracies are fractions, and the main one is "test_accuracy".
        value: The mean over the runs.
        published: The paper's value, if it has one.
        std: The standard deviation over the runs.
        run_count: The number of runs that did not diverge.
        difference: The difference from the baseline arm.
        low: The lower bound of the difference's confidence interval.
        high: The upper bound of that interval.
        protocol: The protocol's name. Set by `run_experiment`.
        reduced: The limits that reduced the protocol. Set by `run_experiment`.
    """

    arm: str
    metric: str
    value: float
    published: float | None = None
    std: float | None = None
    run_count: int = 1
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    protocol: str = ""
    reduced: str | None = None

    def to_json(self) -> dict[str, Any]:
        """Return an item of a result file's "rows"."""
        return {key: getattr(self, attribute) for key, attribute in _ROW_SCHEMA.items()}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        """Parse an item of a result file's "rows"."""
        return cls(**{_ROW_SCHEMA[key]: value for key, value in record.items()})


@dataclass(frozen=True)
class Claim:
    """A claim of a paper, and the outcome of testing it.

    Attributes:
        claim: The claim's text.
        evidence: The measurement, as text.
        statement: The outcome.
        reason: Why the claim cannot be tested, if so.
        protocol: The protocol's name. Set by `run_experiment`.
        reduced: The limits that reduced the protocol. Set by `run_experiment`.
    """

    claim: str
    evidence: str
    statement: Statement
    reason: str | None = None
    protocol: str = ""
    reduced: str | None = None

    def to_json(self) -> dict[str, Any]:
        """Return an item of a result file's "claims"."""
        return {key: getattr(self, attribute) for key, attribute in _CLAIM_SCHEMA.items()}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        """Parse an item of a result file's "claims"."""
        return cls(**{_CLAIM_SCHEMA[key]: value for key, value in record.items()})


class PlotSpec(NamedTuple):
    """A plot of the report, drawn by ``draw(ax=...)``. `height` is in inches."""

    title: str
    draw: Callable[..., object]
    caption: str = ""
    height: float = 3.0


@dataclass(frozen=True)
class ProtocolResult:
    """The output of one protocol.

    Attributes:
        rows: The metrics.
        claims: The tested claims.
        plots: The plots for the report.
        notes: Sentences on the run, such as how the data was split.
        stand_in: Whether the data is a substitute for the paper's, which leaves every claim untested.
        reduced: The limits that reduced the protocol. Set by `run_experiment`.
    """

    rows: list[MetricRow] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    plots: list[PlotSpec] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stand_in: bool = False
    reduced: str | None = None


def evaluate_claim(claim: str, evidence: str, low: float, high: float, claimed_gain: float = 0.0) -> Claim:
    """Test a claimed gain against its confidence interval [`low`, `high`], where positive values favour the claim.

    The claim does not hold if the interval is below `claimed_gain`. Otherwise it holds if the interval is above 0.

    >>> [evaluate_claim("", "", *interval, claimed_gain=5).statement for interval in [(1, 6), (1, 4), (-1, 6)]]
    ['holds', 'does not hold', 'cannot be tested here']
    """
    if high < claimed_gain:
        return Claim(claim, evidence, "does not hold")
    if low > 0:
        return Claim(claim, evidence, "holds")
    reason = "the interval allows both answers" if low <= high else "one run gives no interval"
    return Claim(claim, evidence, "cannot be tested here", reason)
