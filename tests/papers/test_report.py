from dataclasses import replace
from functools import partial

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure

from gatewise import plots
from gatewise.papers.experiments import Experiment, Reproduction
from gatewise.papers.report import write_report
from gatewise.papers.results import Claim, MetricRow, PlotSpec, ProtocolResult
from gatewise.report.published import plot_published_comparison
from tests.support.browser import measure_pages

MARKUP = "<script>$x$"
ROWS = [
    MetricRow("relu (Fashion-MNIST, Adam)", "test_accuracy", 0.91, 0.9366, std=0.01, run_count=3),
    MetricRow(MARKUP, "test_accuracy", 0.92, None, 0.01, 3, difference=0.01, low=-0.105, high=0.125),
    MetricRow(MARKUP, "test_loss", float("nan"), 0.26),
]
RESULT = ProtocolResult(
    ROWS,
    [Claim("It is better", "+1 point", "cannot be tested here", "the run is reduced"), Claim(MARKUP, MARKUP, "holds")],
    [PlotSpec("Figure 1", partial(plots.activations, ["relu"]), "A caption.")] * 2,
    ["A note."],
)


@pytest.fixture
def render_page(tmp_path):
    def render_result(result):
        experiment = Experiment("A title", {}, {}, ("A choice.",))
        write_report(Reproduction("x", experiment, {"published": result}, False, 1, "gatewise x"), tmp_path / "x.html")
        return (tmp_path / "x.html").read_text(encoding="utf-8")

    return render_result


def test_report_shows_metrics_claims_and_plots(render_page):
    soup = BeautifulSoup(render_page(RESULT), "html.parser")
    cells = [[cell.text for cell in row.select("th, td")] for row in soup.select("tbody tr")]
    assert cells[0] == ["relu (Fashion-MNIST, Adam)", "93.66%", "91.00% ± 1.00", "3", ""]
    assert cells[2] == [MARKUP, "0.26", "diverged", "1"]
    assert [badge.text for badge in soup.select(".claim .badge")] == ["? cannot be tested here", "✓ holds"]
    assert [len(figure.select("svg")) for figure in soup.select("figure")] == [1, 1, 1]
    assert all(text in soup.text for text in ("the run is reduced", "A note.", "A caption.", "A choice.", "gatewise x"))
    ids = [tag["id"] for tag in soup.select("[id]")]
    assert (len(ids), soup.select("script")) == (len(set(ids)), [])


def test_report_header_mentions_stand_in_data_and_limits(render_page):
    full, limited = (
        BeautifulSoup(render_page(result), "html.parser")
        for result in (ProtocolResult(), ProtocolResult(stand_in=True, reduced="2 of 50 epochs"))
    )
    for word in ("stand-in", "reduced"):
        assert (word in full.header.text, word in limited.header.text) == (False, True)
    assert "2 of 50 epochs" in limited.text


def test_plot_published_comparison_aligns_values_with_their_arm():
    rows = pd.DataFrame({"arm": ["a", "b"], "value": [0.5, 0.7], "spread": 0.1, "published": [0.6, 0.9]})
    ax = plot_published_comparison(rows, Figure().add_subplot())
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[0.5, 0], [0.7, 1]], [[0.6, 0], [0.9, 1]]]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b"]


def test_report_fits_phone_and_desktop_widths(render_page, tmp_path):
    pages = {"page": render_page(replace(RESULT, reduced="2 of 50 epochs"))}
    widths = measure_pages(pages, [320, 720, 1280], "window => window.document.documentElement.scrollWidth", tmp_path)
    assert widths == {"page": {320: 320, 720: 720, 1280: 1280}}
