"""Write docs/benchmarks/paper-results.md from the result files: ``python -m tools.reproduction``."""

import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from gatewise.papers.experiments import EXPERIMENTS, find_experiment
from gatewise.papers.results import Claim, MetricRow
from gatewise.papers.tables import (
    TextTable,
    format_metric_name,
    format_statement,
    format_values,
    make_arm_table,
    make_claim_table,
    make_metric_table,
)

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "benchmarks" / "paper-results.md"
RESULTS = ROOT / "results" / "reproduction"
"""Output of ``gatewise reproduce --json``, and prose: introduction.md, reading.md, and NAME.md per experiment."""
_WIDTH = 120
_HEADINGS = {"published": "As published", "fair": "Fair protocol", "claims": "Claims in words"}

RunRecord = dict[str, Any]


class Headline(NamedTuple):
    """One row of the summary table: a claim and the metric that supports it."""

    experiment: str
    claim: str
    """A substring that identifies the claim within its protocol."""
    arms: tuple[str, str] = ("standard", "sst")
    metric: str = "test_accuracy"
    protocol: str = "published"


def _make_ccnn_headline(*arms: str, optimizer: str) -> Headline:
    suffix = f"(Fashion-MNIST, {optimizer})"
    return Headline("nipuna-ccnn", suffix, (f"{arms[0]} {suffix}", f"{arms[1]} {suffix}"))


HEADLINES = (
    Headline("sign-language", "SST gains", ("mopgru", "mopgru_sst")),
    Headline("gait", "SST gains"),
    Headline("wisdm", "SST gains"),
    Headline("uci-har", "SST gains"),
    Headline("gold", "SST cuts", metric="test_mse"),
    _make_ccnn_headline("swish", "nipuna", optimizer="Adam"),
    _make_ccnn_headline("selu", "nipuna", optimizer="SGD"),
    Headline("nipuna-gradients", "more accurate than ReLU", ("relu", "nipuna"), protocol="claims"),
    Headline("nipuna-gradients", "dead units", ("relu", "nipuna"), "dead_share", "claims"),
    Headline("nipuna-gradients", "cheaper than ReLU", ("relu", "nipuna"), "microseconds", "claims"),
)


def render_page(results: Path = RESULTS) -> str:
    """Return the Markdown page for the result files in `results`."""
    runs = [json.loads(file.read_bytes()) for file in sorted(results.glob("*.json"))]
    blocks = ["<!-- Made by `python -m tools.reproduction` from results/reproduction. Edit those files. -->"]
    blocks += [
        *_read_prose(results / "introduction.md"),
        _format_table(_make_summary_table(runs)),
        *_read_prose(results / "reading.md"),
    ]
    for name in EXPERIMENTS:
        blocks += _render_experiment(name, runs, results)
    blocks += ["## Assumptions", "The papers leave these open.", *_render_assumptions()]
    blocks += ["## Software", _format_bullets(sorted({_format_versions(run["versions"]) for run in runs}))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _make_summary_table(runs: list[RunRecord]) -> TextTable:
    cells = []
    for item in HEADLINES:
        for run in _select_runs(item.experiment, item.protocol, runs):
            rows, claims = _parse_results(item.protocol, run)
            [claim] = [claim for claim in claims if item.claim in claim.claim]
            by_arm = {row.arm: format_values(row) for row in rows if row.metric == item.metric}
            paper, assumptions = (
                " → ".join(filter(None, pair)) for pair in zip(*map(by_arm.get, item.arms), strict=True)
            )
            metric_label = f"{format_metric_name(item.metric)}: {' → '.join(arm.split()[0] for arm in item.arms)}"
            link = f"[{item.experiment}](#{_make_anchor(find_experiment(item.experiment).title)})"
            link += " (reduced)" if claim.reduced else ""
            cells.append([link, claim.claim, metric_label, paper, assumptions, claim.evidence, format_statement(claim)])
    return ["Experiment", "Claim", "Metric", "Paper", "Ours", "Found (95% interval)", "Statement"], cells


def _render_experiment(name: str, runs: list[RunRecord], results: Path) -> Iterator[str]:
    experiment = find_experiment(name)
    yield f"## {experiment.title}"
    yield from _read_prose(results / f"{name}.md")
    for protocol in experiment.protocols:
        yield f"### {name}: {_HEADINGS.get(protocol, protocol).lower()}"
        if not (protocol_runs := _select_runs(name, protocol, runs)):
            yield f"Not run. The command is `gatewise reproduce {name} --protocol {protocol}`."
        for run in protocol_runs:
            yield from _render_protocol(protocol, run)


def _render_protocol(protocol: str, run: RunRecord) -> Iterator[str]:
    protocol_info, (rows, claims) = run["protocols"][protocol], _parse_results(protocol, run)
    extent = f"**Reduced:** {protocol_info['reduced']}." if protocol_info["reduced"] else "Run in full."
    # A verdict only repeats the table.
    notes = [note for note in protocol_info["notes"] if "Verdict: " not in note]
    by_fold = [note for note in notes if note.startswith("Fold ")]
    yield f"```sh {{.notest}}\n{run['command']}\n```"
    yield _wrap_text(" ".join([extent, *(note for note in notes if note not in by_fold)]))
    yield _format_bullets(by_fold)
    yield from map(_format_table, _make_metric_tables(rows))
    if claims:
        yield _format_table(make_claim_table(claims))


def _make_metric_tables(rows: list[MetricRow]) -> list[TextTable]:
    if len({row.metric for row in rows}) == 1:
        return [make_metric_table(rows)]
    # Metrics with different numbers of runs are different measurements, such as fits and timings.
    runs = {row.metric: row.run_count for row in reversed(rows)}
    counts = dict.fromkeys(runs[row.metric] for row in rows)
    return [make_arm_table([row for row in rows if runs[row.metric] == count]) for count in counts]


def _render_assumptions() -> Iterator[str]:
    """Yield each assumption once, under the experiments that use it."""
    experiments_by_assumption: dict[str, list[str]] = {}
    for name in EXPERIMENTS:
        for assumption in find_experiment(name).assumptions:
            experiments_by_assumption.setdefault(assumption, []).append(name)
    for names in dict.fromkeys(map(tuple, experiments_by_assumption.values())):
        yield f"**{', '.join(names)}**"
        yield _format_bullets(
            [assumption for assumption, users in experiments_by_assumption.items() if tuple(users) == names]
        )


def _select_runs(name: str, protocol: str, runs: list[RunRecord]) -> list[RunRecord]:
    return [run for run in runs if run["experiment"] == name and protocol in run["protocols"]]


def _parse_results(protocol: str, run: RunRecord) -> tuple[list[MetricRow], list[Claim]]:
    rows = [MetricRow.from_json(row) for row in run["rows"] if row["protocol"] == protocol]
    return rows, [Claim.from_json(claim) for claim in run["claims"] if claim["protocol"] == protocol]


def _read_prose(file: Path) -> list[str]:
    return [file.read_text(encoding="utf-8").strip()] if file.exists() else []


def _format_versions(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def _make_anchor(heading: str) -> str:
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def _wrap_text(text: str, **indents: Any) -> str:
    return textwrap.fill(text, _WIDTH, break_on_hyphens=False, **indents)


def _format_bullets(items: list[str]) -> str:
    return "\n".join(_wrap_text(item, initial_indent="- ", subsequent_indent="  ") for item in items)


def _format_table(table: TextTable) -> str:
    header, cells = table
    lines = [[cell.replace("|", r"\|") for cell in item] for item in [header, ["---"] * len(header), *cells]]
    return "\n".join(f"| {' | '.join(item)} |" for item in lines)


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8", newline="\n")
