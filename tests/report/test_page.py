import re
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure

import gatewise as gw
from gatewise import plots
from gatewise.report.page import render_page
from tests.support.browser import measure_pages, run_chromium
from tests.support.clusters import make_clusters
from tests.support.comparing import make_tiny_model

CLASSES = ["$x$", "_hidden", "<script>", "歩く", "a\x00\x1b\nb", '"><img src=x>', "{{ 7 * 7 }}", "W" * 70]
ARMS = {
    "_$base$": "standard",
    "</title><b>日本語": "sst",
    "long" * 20: "nipuna",
    "<i>broken": {"dense_activation": lambda x: x * np.nan},
}


def run_comparison(model, X, y=None, **arguments):
    return gw.compare(model, X, y, **{"cv": 2, "n_seeds": 1, "verbose": False, "cache": False} | arguments)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    X, y = make_clusters(CLASSES, 80)
    file = tmp_path_factory.mktemp("private-directory") / "a&b.npz"
    np.savez(file, X=X, y=y, groups=np.arange(80) // 16)
    rng = np.random.default_rng(0)
    prices = pd.Series(5e4 + 900 * rng.normal(size=120).cumsum(), pd.date_range("2020", periods=120), name="<u>Close")
    images, labels = make_clusters([f"class {index}" for index in range(50)], 100)
    errors = {"scoring": "neg_mean_absolute_error", "train_sizes": [0.3], "cv": 3}
    return {
        "classes": run_comparison(make_tiny_model(epochs=2), gw.read(file), activations=ARMS, sparsity=[0.5]),
        "errors": run_comparison(make_tiny_model(gw.SequenceRegressor, epochs=2), X, X.sum((1, 2)), **errors),
        "images": run_comparison(gw.ImageClassifier(epochs=1), images.repeat(3, 2), labels),
        "series": run_comparison(make_tiny_model(gw.Forecaster, epochs=2, lookback=4), prices),
    }


@pytest.fixture(scope="module")
def pages(results):
    return {name: render_page(result.report_data) for name, result in results.items()}


def parse_html(page):
    return BeautifulSoup(page, "html.parser")


def get_text(element):
    return " ".join(element.get_text().split())


def parse_number(text):
    return float(re.sub("[,%]", "", text).replace("\N{MINUS SIGN}", "-"))


@pytest.mark.parametrize("name", ["classes", "errors", "images", "series"])
def test_report_starts_with_verdict_and_ends_with_provenance(results, pages, name):
    result, page = results[name], parse_html(pages[name])
    first, second, *_, provenance, folds = page.select("main > [id]")
    assert str(result.verdict) in get_text(first)
    assert [get_text(row.th.bdi) for row in second.select("tbody tr")] == list(result.table.index)
    assert all(text in get_text(provenance) for text in (result.split, "random_state=0", np.__version__, "epochs="))
    assert all(f"Seed {seed}:" in get_text(folds) for seed in result.runs["seed"])


@pytest.mark.parametrize("name", ["classes", "errors", "images", "series"])
def test_report_has_no_scripts_or_external_resources(pages, name):
    page = parse_html(pages[name])
    assert not page.select("script, iframe, object, img, i, u")
    assert not re.search(r"https?:|@import|url\((?!#)", pages[name])
    links = [value for tag in page.find_all() for key, value in tag.attrs.items() if key.endswith(("href", "src"))]
    assert all(link.startswith(("#", "data:")) for link in links)
    ids = [tag["id"] for tag in page.select("[id]")]
    assert len(ids) == len(set(ids))
    assert {link[1:] for link in links if link.startswith("#")} <= set(ids)


def test_report_escapes_names_in_html_and_plots(pages):
    page = parse_html(pages["classes"])
    assert {"_$base$", "</title><b>日本語"} <= {text.get_text() for text in page.select("#training text")}
    in_plot = {text.get_text().rpartition(" (")[0] for text in page.select("#confusion text")}
    assert {"$x$", "_hidden", "<script>", "歩く", "{{ 7 * 7 }}"} <= in_plot
    assert "a\\x00\\x1b\\nb" in get_text(page.select_one("#provenance"))
    assert not re.search("[\x00-\x09\x0b-\x1f]", pages["classes"])
    assert "a&b.npz" in page.title.get_text()
    assert "private-directory" not in pages["classes"]


def test_report_lists_failed_fits(results, pages):
    page = parse_html(pages["classes"])
    assert "<i>broken: 4 fits" in get_text(page.select_one("#failures"))
    assert results["classes"].failures["error"][0] in get_text(page.select_one("#failures"))
    assert get_text(page.select_one("#folds")).count("failed") == 2
    assert not re.search(r"\bnan\b", get_text(page.main))
    assert parse_html(pages["errors"]).select_one("#failures") is None


def test_report_shows_negated_error_as_positive(results, pages):
    row = results["errors"].table.loc["sst"]
    score, difference, interval, _ = map(
        get_text, parse_html(pages["errors"]).select("#results tbody tr")[1].select("td")
    )
    displayed = [parse_number(text) for text in (score, difference, *interval.split(" to "))]
    assert displayed == pytest.approx([-row["score"], -row["difference"], -row["high"], -row["low"]], rel=0.01)
    assert "← better" in pages["errors"]
    assert "← worse" in pages["classes"]


def test_differences_plot_shows_folds_interval_and_margin(results):
    result = results["images"]
    ax = plots.differences(result, ax=Figure().add_subplot())
    scores = result.runs.pivot(index="fold", columns="arm", values="score")
    _, folds, interval, mean = (np.ravel(line.get_xdata()) / 100 for line in ax.lines[:4])
    np.testing.assert_allclose(folds, scores["sst"] - scores["standard"], atol=1e-12)
    expected = result.table.loc["sst", ["low", "high", "difference"]].tolist()
    np.testing.assert_allclose([*interval, *mean], np.clip(expected, -1, 1))
    assert (ax.patches[0].get_x(), ax.patches[0].get_width()) == (-1, 2)


def test_sweep_plot_shows_interval_at_each_fraction(results):
    rows = results["errors"].sweeps.query("arm == 'sst'")
    ax = plots.sweep(results["errors"], "train_size", ax=Figure().add_subplot())
    np.testing.assert_allclose(ax.lines[1].get_xydata(), np.column_stack([[0.3, 1], -rows["difference"]]))
    np.testing.assert_allclose(np.array(ax.collections[1].get_segments())[..., 1], -rows[["high", "low"]])
    with pytest.raises(ValueError, match="sparsity="):
        plots.sweep(results["errors"], "sparsity")


def test_report_explains_inconclusive_outcome_with_significant_interval(results, pages):
    report_data = results["series"].report_data
    table = report_data.table.assign(low=1e4, high=2e4, outcome=["baseline", "inconclusive", "trivial"])
    assert "too few subjects" in render_page(replace(report_data, table=table))
    assert "too few subjects" not in pages["series"]


def test_report_omits_differences_plot_if_all_baseline_fits_failed():
    X, _ = make_clusters("ab", 20)
    arms = {"broken": ARMS["<i>broken"], "sst": "sst"}
    result = run_comparison(make_tiny_model(gw.SequenceRegressor, epochs=1), X, X[:, 0, 0], activations=arms)
    page = parse_html(render_page(result.report_data))
    assert (len(page.select("#results svg")), len(page.select("#failures .failure"))) == (0, 1)


def test_report_ignores_matplotlib_settings(results, pages, tmp_path):
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black", "font.size": 30}):
        results["errors"].to_html(tmp_path / "report.html")
        assert matplotlib.rcParams["font.size"] == 30
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == pages["errors"]
    assert [file.name for file in tmp_path.iterdir()] == ["report.html"]


LAYOUT_SCRIPT = """window => {
    const all = selector => [...window.document.querySelectorAll(selector)];
    const box = element => element.getBoundingClientRect();
    const size = text => parseFloat(window.getComputedStyle(text).fontSize)
        * Math.hypot(text.getCTM().a, text.getCTM().b);
    const outside = (element, frame) => ["left", "top"].some(side => box(element)[side] < box(frame)[side] - 3)
        || ["right", "bottom"].some(side => box(element)[side] > box(frame)[side] + 3);
    return {
        width: window.document.documentElement.scrollWidth,
        smallest: Math.min(...all("svg text").map(size)),
        overflowing: all("svg text").filter(text => outside(text, text.ownerSVGElement)).map(text => text.textContent),
        headline: box(all("h1")[0]).bottom,
        requests: window.performance.getEntriesByType("resource").length,
    };
}"""


def test_report_fits_phone_and_desktop_widths(pages, tmp_path):
    measured = measure_pages(pages, [320, 375, 720, 1280], LAYOUT_SCRIPT, tmp_path)
    assert measured.keys() == pages.keys()
    for name, layouts in measured.items():
        for width, layout in layouts.items():
            assert (layout["width"], layout["overflowing"], layout["requests"]) == (width, [], 0), name
            assert layout["smallest"] >= (9.5 if width == 320 else 10), (name, width)
            assert layout["headline"] < 250, (name, width)


def test_report_prints_on_two_to_four_pages(pages, tmp_path):
    (tmp_path / "report.html").write_text(pages["errors"], encoding="utf-8")
    run_chromium(tmp_path / "report.html", f"--print-to-pdf={tmp_path / 'report.pdf'}")
    assert 2 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) <= 4
