import io
import itertools
import subprocess
import sys
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

import gatewise as gw
from gatewise import plots
from gatewise.study import probes
from tests.support.clusters import make_clusters
from tests.support.comparing import make_tiny_model

SPECIAL_NAMES = ["$\\bad{$", "$x$", "<script>", "_hidden", "a\x1b\nb", "Ходьба"]
ESCAPED_NAMES = ["$\\bad{$", "$x$", "<script>", "_hidden", "a\\x1b\\nb", "Ходьба"]


@pytest.fixture
def ax():
    return Figure((6, 5), layout="constrained").add_subplot()


@pytest.fixture(scope="module")
def model_and_data():
    X, y = make_clusters(SPECIAL_NAMES, 120)
    return make_tiny_model(random_state=0).fit(X, y, X_val=X[:30], y_val=y[:30]), X, y


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def draw_figure(ax):
    """Draw the figure, which exposes invalid mathtext, missing glyphs and a collapsed layout."""
    ax.figure.savefig(io.BytesIO(), format="raw")
    return ax


def get_points(ax):
    return np.concatenate([collection.get_offsets() for collection in ax.collections])


def test_activations_plots_values_and_derivatives(ax):
    plots.activations(["squared_sigmoid", torch.nn.ReLU(inplace=True)], ax=ax)
    with torch.inference_mode():
        plots.activations({"_$ss": "squared_sigmoid", "step": lambda x: (x > 0).float()}, derivative=True, ax=ax)
    x = ax.lines[0].get_xdata()
    s = 1 / (1 + np.exp(-x))
    for line, expected in zip(ax.lines, [s**2, np.maximum(x, 0), 2 * s**2 * (1 - s), 0 * x], strict=True):
        np.testing.assert_allclose(line.get_ydata(), expected, atol=1e-6)
    assert get_legend_labels(draw_figure(ax)) == ["_$ss", "step"]
    assert ax.lines[0].get_linestyle() != ax.lines[1].get_linestyle()


def test_activations_does_not_modify_module(ax):
    module = gw.nn.NIPUNA(num_parameters=3).double()
    plots.activations(module, derivative=True, ax=ax)
    assert (module.beta.grad, module.beta.dtype, module.training) == (None, torch.float64, True)


def test_learning_curves_plots_history(ax, model_and_data):
    plots.learning_curves(model_and_data[0], "val_accuracy", ax=ax)
    assert list(ax.lines[0].get_ydata()) == [epoch["val_accuracy"] for epoch in model_and_data[0].history_]


def test_confusion_matrix_shows_counts_and_class_names(ax, model_and_data):
    model, X, y = model_and_data
    y = np.where(np.arange(len(y)) < 7, "Ω unseen", y)
    plots.confusion_matrix(model, X, y, ax=ax)
    counts = np.zeros((7, 7), int)
    for text in ax.texts:
        counts[text.get_position()[::-1]] = int(text.get_text())
    np.testing.assert_array_equal(counts, confusion_matrix(y, model.predict(X), labels=[*SPECIAL_NAMES, "Ω unseen"]))
    names = [label.get_text().rpartition(" (")[0] for label in draw_figure(ax).get_yticklabels()]
    assert names == [*ESCAPED_NAMES, "Ω unseen"]


def test_confusion_matrix_wraps_long_names_before_shortening():
    names = ["WALKING_DOWNSTAIRS", "WALKING_UPSTAIRS", "SITTING"]
    ax = plots.confusion_matrix(pd.DataFrame(np.eye(3, dtype=int), names, names), ax=Figure((3.8, 3)).add_subplot())
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels == ["WALKING_\nDOWNSTAIRS (1)", "WALKING_\nUPSTAIRS (2)", "SITTING (3)"]


def test_roc_shows_auc_of_each_class(ax, model_and_data):
    model, X, y = model_and_data
    areas = [roc_auc_score(y == name, p) for name, p in zip(model.classes_, model.predict_proba(X).T, strict=True)]
    draw_figure(plots.roc(model, X, y, ax=ax))
    assert get_legend_labels(ax) == [
        f"{name} (AUC {area:.3f})" for name, area in zip(ESCAPED_NAMES, areas, strict=True)
    ]


def test_roc_plots_one_curve_for_two_classes(ax):
    p = np.array([0.1, 0.4, 0.35, 0.8])
    model = SimpleNamespace(classes_=np.array(["no", "yes"]), predict_proba=lambda X: np.column_stack([1 - p, p]))
    assert get_legend_labels(plots.roc(model, p, ["no", "no", "yes", "yes"], ax=ax)) == ["yes (AUC 0.750)"]


def test_pca_standardizes_channels(ax):
    X = make_clusters("abc", 60)[0] * [1, 1000, 1]
    flat = StandardScaler().fit_transform(X.reshape(-1, 3)).reshape(60, -1)
    np.testing.assert_allclose(get_points(plots.pca(X, ax=ax)), PCA(2).fit_transform(flat), atol=1e-3)


def test_pca_accepts_ragged_sequences_missing_values_and_images():
    X, y = make_clusters("ab", 40)
    X[0, 1] = np.nan
    for samples in ([x[: 3 + index % 4] for index, x in enumerate(X)], X[..., None].repeat(3, -1)):
        a, b = (
            collection.get_offsets()[:, 0]
            for collection in plots.pca(samples, y, ax=Figure().add_subplot()).collections
        )
        assert abs(a.mean() - b.mean()) > 2 * (a.std() + b.std())


def test_pca_colors_points_by_target(ax):
    X = make_clusters("ab", 40)[0]
    np.testing.assert_array_equal(plots.pca(X, X[:, 0, 0], ax=ax).collections[0].get_array(), X[:, 0, 0])


@pytest.mark.parametrize("layer", ["recurrent", "dense", "recurrent.0"])
def test_tsne_separates_classes_in_stratified_subsample(ax, model_and_data, layer):
    points = get_points(draw_figure(plots.tsne(*model_and_data, layer=layer, max_samples=60, ax=ax)))
    assert [len(collection.get_offsets()) for collection in ax.collections] == [10] * 6
    classes = np.arange(60) // 10
    assert KNeighborsClassifier(1).fit(points[::2], classes[::2]).score(points[1::2], classes[1::2]) > 0.7
    assert get_legend_labels(ax) == ESCAPED_NAMES


@pytest.mark.parametrize("plot", [plots.confusion_matrix, plots.roc, lambda _, X, y, ax: plots.pca(X, y, ax=ax)])
def test_labels_of_fifty_classes_do_not_overlap(ax, plot):
    X, y = make_clusters([f"{number} and then a name that goes on far too long" for number in range(50)], 200)
    flat = X.reshape(200, -1)
    model = KNeighborsClassifier().fit(flat, y)
    draw_figure(plot(model, flat, y, ax=ax))
    texts = [*ax.get_yticklabels(), *ax.texts, *(ax.get_legend().get_texts() if ax.get_legend() else [])]
    boxes = [text.get_window_extent().padded(-1) for text in texts if "long" in text.get_text()]
    assert len(boxes) >= 5
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert ax.bbox.width > ax.figure.bbox.width / 2


def test_histograms_have_one_row_per_gate_or_layer(model_and_data):
    model, X, y = model_and_data
    table = probes.gate_values(model, X)
    ax = draw_figure(plots.gate_values(table, ax=Figure().add_subplot()))
    assert [label.get_text().split()[-1] for label in ax.get_yticklabels()] == ["reset", "update", "candidate"]
    tops, edges, baseline = ax.patches[1].get_data()
    update = table[table["gate"] == "update"]
    np.testing.assert_allclose((baseline - tops) / (baseline - tops).max(), update["count"] / update["count"].max())
    np.testing.assert_array_equal(edges[1:], update["right"])
    for table in (probes.activation_histograms(model, X), probes.gradient_histograms(model, X, y)):
        ax = draw_figure(plots.histograms(table, ax=Figure().add_subplot()))
        assert [label.get_text() for label in ax.get_yticklabels()] == list(table["layer"].unique())


def test_gradient_through_time_uses_log_scale(ax, model_and_data):
    table = probes.gradient_through_time(*model_and_data)
    draw_figure(plots.gradient_through_time(table, ax=ax))
    np.testing.assert_allclose(ax.lines[0].get_xydata(), table[["steps_back", "norm"]])
    assert ax.get_yscale() == "log"


def test_beta_plots_median_over_channels(ax):
    table = pd.DataFrame({"epoch": [1, 1, 1, 2, 2, 2], "layer": "_a", "beta": [1, 2, 9, 3, 4, 5]})
    assert plots.beta(table, ax=ax).lines[0].get_xydata().tolist() == [[1, 2], [2, 4]]


def test_beta_accepts_history_object(ax):
    history, layer = probes.BetaHistory(), torch.nn.Sequential(gw.nn.NIPUNA())
    history(layer)
    assert plots.beta(history, ax=ax).lines[0].get_ydata().tolist() == [layer[0].beta.item()]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, X, y: plots.activations("sigmod"), "unknown activation"),
        (lambda model, X, y: plots.learning_curves(make_tiny_model()), "fitted"),
        (lambda model, X, y: plots.learning_curves(model, "val_rmse"), "only loss, val_loss"),
        (lambda model, X, y: plots.roc(make_tiny_model(), X, y), "fitted classifier"),
        (lambda model, X, y: plots.roc(model, X), "true classes"),
        (lambda model, X, y: plots.roc(model, X[:1], y[:1]), "two classes"),
        (lambda model, X, y: plots.confusion_matrix(model, X, np.arange(120)), "the model has"),
        (lambda model, X, y: plots.pca(X, y[1:]), "each of the 120"),
        (lambda model, X, y: plots.pca(0 * X), "all identical"),
        (lambda model, X, y: plots.tsne(model, X, layer="conv"), "one of recurrent"),
        (lambda model, X, y: plots.beta(probes.BetaHistory().table), "no rows"),
    ],
)
def test_plots_reject_invalid_input(model_and_data, call, message):
    with pytest.raises(ValueError, match=message):
        call(*model_and_data)


def test_plots_keep_rc_params_and_import_pyplot_lazily(model_and_data, ax):
    before = matplotlib.rcParams.copy()
    draw_figure(plots.roc(*model_and_data, ax=ax))
    assert dict.items(matplotlib.rcParams) == dict.items(before)
    script = """
import sys, matplotlib.figure, pandas as pd
from gatewise.report import classification, page
classification.plot_confusion_matrix(pd.DataFrame([[1, 0], [0, 1]]), matplotlib.figure.Figure().add_subplot())
assert not {"matplotlib.pyplot", "torch"} & set(sys.modules)
matplotlib.use("agg")
assert classification.plot_confusion_matrix(pd.DataFrame([[1, 0], [0, 1]])).figure.number == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)
