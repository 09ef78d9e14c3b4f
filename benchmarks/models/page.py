"""Render the tables of docs/benchmarks/models.md: ``python -m benchmarks.models.page``."""

from collections.abc import Sequence
from statistics import fmean, median

from benchmarks import page_sections, report, summary
from benchmarks.models import ablation, result_store
from benchmarks.models.datasets import DATASETS
from benchmarks.models.forecasts import CASES
from benchmarks.models.job import MODELS
from benchmarks.results import Results, Row
from benchmarks.tables import MISSING, Record, format_duration, format_markdown, format_megabytes

PAGE = report.DOCS / "models.md"

_TIMES = {"Fit": "fit", "Predict": "predict", "Predict again": "predict_again"}

Groups = dict[tuple[str, ...], list[Row]]


def render_sections(recorded: Results) -> dict[str, str]:
    groups = summary.group_rows(recorded["runs"], ("set", "model"))
    timed_groups = summary.group_rows([run for run in recorded["runs"] if "seconds" in run], ("set", "model"))
    return {
        "machine": _describe_machine(recorded),
        "accuracy": format_markdown(_make_accuracy_table(groups)),
        "costs": format_markdown(
            [
                _make_cost_record(name, model, timed_groups)
                for name in DATASETS
                for model in MODELS
                if (name, model) in timed_groups
            ]
        ),
        **ablation.render_tables(ablation.load_runs()),
        "forecasts": format_markdown(
            [_make_forecast_record(name, rows) for name in CASES if (rows := groups.get((name, "forecaster")))]
        ),
    }


def _describe_machine(recorded: Results) -> str:
    if not recorded["machine"]:
        return format_markdown([])
    timed_models = dict.fromkeys(run["model"] for run in recorded["runs"] if "seconds" in run)
    versions = {name: version for model in timed_models for name, version in recorded["versions"][model].items()}
    return f"{report.describe_hardware(recorded['machine'])}\n{report.describe_versions(versions)}"


def _make_accuracy_table(groups: Groups) -> list[Record]:
    scores = {key: [100 * row["accuracy"] for row in rows] for key, rows in groups.items() if key[0] in DATASETS}
    names = [name for name in DATASETS if any((name, model) in scores for model in MODELS)]
    table = [
        {"Data": DATASETS[name].title, "Test part": DATASETS[name].test_part}
        | {title: _format_mean_and_range(scores.get((name, model), [])) for model, title in MODELS.items()}
        for name in names
    ]
    # Means are comparable only for models that ran on every data set.
    complete_models = {
        model: title for model, title in MODELS.items() if all((name, model) in scores for name in names)
    }
    if len(names) > 1 and complete_models:
        means = {
            title: f"{fmean(fmean(scores[name, model]) for name in names):.1f}%"
            for model, title in complete_models.items()
        }
        table.append({"Data": "Mean", "Test part": ""} | means)
    return table


def _format_mean_and_range(scores: Sequence[float]) -> str:
    if not scores:
        return MISSING
    detail = f"{min(scores):.1f} to {max(scores):.1f}, {len(scores)} seeds" if len(scores) > 1 else "1 seed"
    return f"{fmean(scores):.1f}% ({detail})"


def _make_cost_record(name: str, model: str, groups: Groups) -> Record:
    rows = groups[name, model]
    return (
        {"Data": DATASETS[name].title, "Model": MODELS[model]}
        | {heading: _format_median_time(rows, phase) for heading, phase in _TIMES.items()}
        | {"Peak memory": format_megabytes(median(row["peak_bytes"] for row in rows))}
        | {"Timed runs": str(sum("seconds" in row for row in rows))}
    )


def _format_median_time(rows: Sequence[Row], phase: str) -> str:
    seconds = [row["seconds"][phase] for row in rows if "seconds" in row]
    return format_duration(median(seconds)) if seconds else MISSING


def _make_forecast_record(name: str, rows: Sequence[Row]) -> Record:
    def format_ratios(baseline: str) -> str:
        ratios = [row["rmse"] / row[baseline] for row in rows]
        return f"{fmean(ratios):.3f} ({max(ratios):.3f})"

    return {
        "Series": CASES[name].title,
        "Rows": f"{rows[0]['rows']:,}",
        "Horizon": str(CASES[name].horizon),
        "Seeds": str(len(rows)),
        "RMSE / naive": format_ratios("naive_rmse"),
        "RMSE / seasonal naive": format_ratios("seasonal_naive_rmse"),
        "90% coverage": f"{fmean(row['coverage'] for row in rows):.0%}",
        "Fit": _format_median_time(rows, "fit"),
    }


if __name__ == "__main__":
    page_sections.write_sections(PAGE, render_sections(result_store.load_results()), print_only=False)
