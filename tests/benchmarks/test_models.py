import numpy as np
import pytest
import torch

import gatewise as gw
from benchmarks import page_sections, results
from benchmarks.models import __main__ as command
from benchmarks.models import datasets, page, result_store
from benchmarks.models.adapters import minirocket, torch_gru
from gatewise.networks import recurrent

MACHINE, OTHER_MACHINE = ({"processor": name, "system": "Linux", "vector_bits": 256, "threads": 2} for name in "AB")


def make_row(name="wisdm", model="gatewise", seed=0, accuracy=0.5, fit=2.0):
    seconds = {"fit": fit, "predict": 0.1, "predict_again": 0.05}
    metrics = {"accuracy": accuracy, "peak_bytes": 3e8, "seconds": seconds, "versions": {"torch": "2.13"}}
    return {"set": name, "model": model, "seed": seed} | metrics


def make_results(*rows):
    recorded = {"machine": None, "versions": {}, "runs": []}
    for item in rows:
        recorded = result_store.merge_row(recorded, MACHINE, item)
    return recorded


def test_models_page_is_up_to_date():
    expected = page_sections.replace_sections(page.PAGE, page.render_sections(result_store.load_results()))
    assert page.PAGE.read_text(encoding="utf-8") == expected, "run: python -m benchmarks.models.page"


def test_replace_sections_changes_only_delimited_text(tmp_path):
    (file := tmp_path / "page.md").write_text("Before\n<!-- begin a -->\nold\n<!-- end a -->\nAfter\n")
    assert (
        page_sections.replace_sections(file, {"a": r"\1"})
        == "Before\n<!-- begin a -->\n\n\\1\n\n<!-- end a -->\nAfter\n"
    )
    with pytest.raises(ValueError, match="begin b"):
        page_sections.replace_sections(file, {"b": ""})


def test_tables_average_complete_models_and_timed_runs_only():
    rows = (
        make_row(),
        result_store.drop_timings(make_row(seed=1, accuracy=0.7)),
        make_row("gait", accuracy=0.9),
        make_row(model="minirocket"),
    )
    tables = {name: " ".join(text.split()) for name, text in page.render_sections(make_results(*rows)).items()}
    assert "| 60.0% (50.0 to 70.0, 2 seeds) | 50.0% (1 seed) |" in tables["accuracy"]
    assert "| Mean | | 75.0% | - |" in tables["accuracy"]
    assert "| WISDM | gatewise | 2 s | 100 ms | 50 ms | 300 MB | 1 |" in tables["costs"]


def test_merge_row_replaces_run_and_drops_timings_of_other_machines():
    recorded = make_results(make_row(), make_row(seed=1), make_row(accuracy=0.8))
    assert [run["accuracy"] for run in recorded["runs"]] == [0.8, 0.5]
    assert not result_store.find_finished_runs(recorded, OTHER_MACHINE, timed=True)
    after_migration = result_store.merge_row(recorded, OTHER_MACHINE, make_row())
    assert result_store.find_finished_runs(after_migration, OTHER_MACHINE, timed=True) == {("wisdm", "gatewise", 0)}
    assert len(result_store.find_finished_runs(after_migration, OTHER_MACHINE, timed=False)) == 2
    after_untimed_run = result_store.merge_row(recorded, OTHER_MACHINE, result_store.drop_timings(make_row(seed=2)))
    assert len(result_store.find_finished_runs(after_untimed_run, MACHINE, timed=True)) == 2


def test_load_split_holds_out_documented_groups(tmp_path):
    groups = np.repeat([3, 4, 8, 9, 21, 29], 2)
    X = np.broadcast_to(groups[:, None, None], (12, 10, 2)).astype(np.float32)
    for name in ("wisdm", "sign_language", "gait", "uci_har"):
        for file in datasets.DATASETS[name].files:
            (tmp_path / file).parent.mkdir(exist_ok=True)
            np.savez(tmp_path / file, X=X, y=np.arange(12) % 2, groups=groups)
    for name, test_groups in {"wisdm": {4, 8}, "sign_language": {21, 29}, "gait": {3, 21}}.items():
        split = datasets.load_split(name, tmp_path)
        assert (set(split.X_test.flat), set(split.groups_train)) == (test_groups, set(groups) - test_groups)
    first, second = (datasets.load_split("uci_har_zeroed", tmp_path) for _ in range(2))
    assert np.array_equal(first.X_test, second.X_test)
    assert not np.array_equal(first.X_test, first.X_train)
    assert np.mean([first.X_train == 0, first.X_test == 0]) == pytest.approx(0.2, abs=0.05)


def test_to_dense_array_interpolates_and_pads():
    samples = [np.array([[1, np.nan], [np.nan, np.nan], [3, np.nan]]), np.array([[4.0, 5.0]])]
    assert minirocket.to_dense_array(samples, 4).tolist() == [[[1, 2, 3, 0], [0] * 4], [[4, 0, 0, 0], [5, 0, 0, 0]]]


def test_torch_gru_adapter_matches_gatewise_layer(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = [rng.normal(size=(steps, 2)) for steps in (9, 40, 17, 25)], [0, 1, 0, 1]
    fused_model = gw.SequenceClassifier(epochs=1, **torch_gru.TORCH_PARAMETERS).fit(X, y)
    monkeypatch.setitem(recurrent.LAYER_TYPES, "gru", gw.nn.GRU)  # So that what `prepare_classifier` sets is undone.
    torch_model = torch_gru.prepare_classifier(X, X, 0, torch.get_num_threads(), 1)[0].fit(X, y)
    module_types = {type(module) for module in torch_model.module_.modules()}
    assert module_types & {torch_gru.TorchGRUAdapter, gw.nn.GRU} == {torch_gru.TorchGRUAdapter}
    torch_model.module_.load_state_dict(fused_model.module_.state_dict())
    np.testing.assert_allclose(torch_model.predict_proba(X), fused_model.predict_proba(X), atol=1e-5)


def test_main_runs_without_data_directory_and_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("GATEWISE_DATA", raising=False)
    monkeypatch.setattr(command.machine, "use_threads", lambda threads: None)
    options = ["--model", "gatewise", "--seeds", "1", "--epochs", "1", "--output", str(tmp_path / "results.json")]
    command.main(options)
    assert "set GATEWISE_DATA" in capsys.readouterr().err
    assert list(map(result_store.get_run_key, results.load_results(tmp_path / "results.json")["runs"])) == [
        ("japanese_vowels", "gatewise", 0)
    ]
    monkeypatch.delattr(command.classifiers, "measure_classifier")
    command.main([*options, "--resume"])
    with pytest.raises(SystemExit):
        command.main([*options, "--set", "wisdm"])
    assert "wisdm/windows.npz" in capsys.readouterr().err
