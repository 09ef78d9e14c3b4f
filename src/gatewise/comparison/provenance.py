"""The data, settings and versions that a report lists so that its comparison can be repeated."""

import textwrap
from collections.abc import Mapping
from typing import Any

from gatewise._utils.formatting import format_count
from gatewise.comparison.arms import get_final_estimator
from gatewise.comparison.plan import ComparisonPlan
from gatewise.comparison.problem import DataSummary
from gatewise.parallel.cache_keys import get_environment_versions
from gatewise.report.data import format_long_name_list


def describe_provenance(plan: ComparisonPlan, summary: DataSummary) -> dict[str, dict[str, str]]:
    """Return ``{heading: {name: text}}``. Reports are shared, so it omits the samples and the data's directory."""
    classes = plan.problem.classes
    sections = {
        "Data": {
            "File": plan.source.name if plan.source else "",
            "Size": summary.size,
            "Channels": "" if all(map(str.isdecimal, summary.channels)) else format_long_name_list(summary.channels),
            "Classes": "" if classes is None else format_long_name_list(classes),
            "Read options": _format_keywords(summary.options.to_json()),
            "Fingerprint": (summary.content_digest or "")[:16],
        },
        "Comparison": _describe_settings(plan),
        "Model": _describe_model(plan),
        "Arms": {arm.label: _format_keywords(arm.parameters) or "The unmodified model" for arm in plan.arms},
        "Versions": get_environment_versions(),
    }
    return {heading: {name: text for name, text in rows.items() if text} for heading, rows in sections.items()}


def _describe_settings(plan: ComparisonPlan) -> dict[str, str]:
    scoring, seed_count = plan.problem.scoring, plan.seeds.shape[1]
    arguments = {
        "cv": plan.cv,
        "n_seeds": seed_count,
        "scoring": scoring.metric.name if scoring.is_builtin else scoring.scorer,
        "margin": plan.margin,
        "alpha": plan.alpha,
        "random_state": plan.problem.seed,
    }
    sweeps = {"train_sizes" if name == "train_size" else name: list(sweep) for name, sweep in plan.sweeps.items()}
    return {
        "Split": plan.problem.folds.description,
        "Seeds": f"{format_count(seed_count, 'seed')} in each fold, shared by the arms and listed below",
        "Arguments": _format_keywords(arguments | sweeps),
    }


def _describe_model(plan: ComparisonPlan) -> dict[str, str]:
    """List default values too, because they may change. Omit the parameters that the comparison sets."""
    model = plan.arms[0].model
    estimator, excluded = get_final_estimator(model), {"random_state", "verbose", *plan.arms[0].parameters}
    parameters = {name: value for name, value in estimator.get_params(deep=False).items() if name not in excluded}
    steps = "" if model is estimator else ", ".join(_format_value(step) for _, step in model.steps[:-1])
    return {"Estimator": type(estimator).__name__, "Preceding steps": steps, "Parameters": _format_keywords(parameters)}


def _format_keywords(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={_format_value(value)}" for name, value in values.items())


def _format_value(value: Any) -> str:
    """Format `value` on one line. A function is shown by name, because its `repr` has a varying address."""
    return getattr(value, "__name__", None) or textwrap.shorten(repr(value), 600)
