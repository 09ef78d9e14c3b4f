import pytest

from benchmarks import report, results, summary, tables
from benchmarks.shapes import ProblemShape

MACHINE = {
    "processor": "A processor",
    "system": "Linux x86_64",
    "vector_bits": 256,
    "threads": 2,
    "peak_multiply_adds": 4e9,
    "versions": {"torch": "2.13.0"},
}


def make_row(shape, **seconds):
    times = {name: {"median": median, "spread": 0.1} for name, median in seconds.items()}
    return {"cell": "GRU", "mode": "training", "shape": list(shape), "multiply_adds": 1e9, "times": times}


TYPICAL = make_row(ProblemShape(16, 20, 9, 128), gatewise=1.0, torch=8.0, jax=4.0)
WIDE = make_row(ProblemShape(16, 20, 2000, 64), gatewise=0.5, torch=0.25, jax=1.0, loop=3.0)
NO_BASELINE = make_row(ProblemShape(1, 20, 9, 64), gatewise=1.0)
ROWS = [TYPICAL, WIDE, NO_BASELINE]


def test_find_best_baseline_selects_per_shape():
    assert [summary.find_best_baseline(row) for row in ROWS] == ["jax", "torch", None]
    assert [summary.compute_speedup(row) for row in ROWS] == [4.0, 0.5, None]


@pytest.mark.parametrize(
    ("baseline", "mean"), [(summary.BEST_BASELINE, 2**0.5), ("torch", 2), ("loop", 6), ("onnxruntime", None)]
)
def test_mean_speedup_is_geometric_over_measured_shapes(baseline, mean):
    assert summary.compute_mean_speedup(ROWS, baseline) == pytest.approx(mean)


def test_summary_selects_worst_and_typical_rows_and_computes_peak_fraction():
    assert summary.select_worst(ROWS, 5) == [WIDE, TYPICAL]
    assert summary.select_typical(ROWS) == [TYPICAL]
    assert summary.compute_peak_fraction(WIDE, MACHINE) == 0.5


def test_format_markdown_drops_empty_columns_and_marks_missing_cells():
    table = [{"a": "1", "b": "-", "c": "22"}, {"a": "3", "b": "-"}]
    assert tables.format_markdown(table).splitlines() == ["| a | c  |", "| - | -- |", "| 1 | 22 |", "| 3 | -  |"]


def test_render_page_uses_saved_results(tmp_path):
    report_data = {"machine": MACHINE, "layers": ROWS}
    results.save_results(report_data, tmp_path / "results.json")
    loaded = results.load_results(tmp_path / "results.json")
    assert loaded == report_data
    assert "| GRU | training | 3 | 1.41x | 2.00x | 2.83x | 6.00x | 0.50x |" in " ".join(
        report.render_page(loaded).split()
    )
