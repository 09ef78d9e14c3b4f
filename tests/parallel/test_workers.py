import os
import signal
import subprocess
import sys
import time

import joblib
import numpy as np
import pytest
import torch
from joblib.externals.loky import get_reusable_executor
from typer.main import get_command

import gatewise as gw
from gatewise._utils.formatting import format_option, use_option_formatter
from gatewise.cli import app
from gatewise.exceptions import ParameterError
from gatewise.parallel.cache import ResultCache
from gatewise.parallel.dask_backend import scatter_data, use_dask_cluster
from gatewise.parallel.runner import run_jobs
from tests.support import comparing
from tests.support.cli import get_cli_error
from tests.support.comparing import run_small_comparison

requires_two_cores = pytest.mark.skipif(joblib.cpu_count() < 2, reason="one core runs the fits in this process")


@pytest.fixture(scope="module", autouse=True)
def _shut_down_workers():
    yield
    get_reusable_executor(reuse=True).shutdown()


@pytest.fixture
def compare_custom_gate(labelled_samples):
    gw.register_activation("cubed", lambda x: torch.sigmoid(x) ** 3)
    arms = {"standard": "standard", "cubed": {"gate": "cubed"}}
    return lambda **arguments: run_small_comparison(labelled_samples, activations=arms, cv=3, sparsity=0.2, **arguments)


def assert_same_tables(result, expected):
    assert result.failures.empty
    for table in ("table", "runs", "sweeps", "curves"):
        assert getattr(result, table).equals(getattr(expected, table))


@requires_two_cores
def test_serial_parallel_threaded_and_resumed_runs_match(compare_custom_gate, fit_calls):
    parallel, resumed = compare_custom_gate(n_jobs=2), compare_custom_gate()
    assert not fit_calls
    serial = compare_custom_gate(cache=False)
    with joblib.parallel_config(backend="threading", n_jobs=2):
        threaded = compare_custom_gate(cache=False)
    for result in (parallel, resumed, threaded):
        assert_same_tables(result, serial)


@requires_two_cores
def test_worker_count_is_limited_to_core_count(labelled_samples, monkeypatch, capsys):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    result = run_small_comparison(labelled_samples, n_jobs=16, scoring=lambda model, X, y: os.getpid(), verbose=True)
    assert "2 at a time" in capsys.readouterr().err
    assert os.getpid() not in set(result.runs.score)


@requires_two_cores
@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_run_jobs_uses_option_formatter_of_caller_in_workers(backend):
    def format_job_option(_data, value):
        return {"option": format_option("n_jobs", value)}

    formatter = get_command(app).commands["compare"].format_flag
    with use_option_formatter(formatter), joblib.parallel_config(backend=backend):
        results = run_jobs(format_job_option, None, {1: None, 2: None}, cache=False, n_jobs=2)
    assert [result.value["option"] for result in results.values()] == ["--n-jobs 1", "--n-jobs 2"]


@requires_two_cores
def test_dead_worker_fails_only_its_fit(labelled_samples, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")

    def score(model, X, y):
        if getattr(model, "activation", None) == "sst":
            os._exit(1)
        return model.score(X, y)

    cv = [(np.arange(60), np.arange(60, 120))]
    result = run_small_comparison(labelled_samples, activations=["sst", "standard"], cv=cv, scoring=score, n_jobs=2)
    assert result.runs.score.isna().tolist() == [True, False]
    assert "exited unexpectedly" in result.failures.error[0]


def test_dask_run_matches_serial_run_and_scatters_data_once(compare_custom_gate, fit_calls, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    # Even with no dashboard, a scheduler serves its health on a port, which by default is a fixed one.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        use_dask_cluster(cluster.scheduler_address),
    ):
        result = compare_custom_gate()
        client = distributed.get_client()
        scattered = [event for _, event in client.get_events("all") if event["action"] == "scatter"]
        fetched = client.run(lambda dask_worker: len(dask_worker.transfer_incoming_log))
        # Dask drops idle workers' copies from time to time, but must not drop these.
        with scatter_data(np.ones(3)) as future:
            client.gather([client.submit(len, future, workers=[worker], pure=False) for worker in fetched])
            client.amm.run_once()
            client.gather([client.submit(len, future, workers=[worker], pure=False) for worker in fetched])
            assert sum(client.run(lambda dask_worker: len(dask_worker.transfer_incoming_log)).values()) == 2
    assert not fit_calls
    assert len(scattered) == 1
    assert sorted(fetched.values()) == [0, 1]
    assert_same_tables(compare_custom_gate(), result)
    assert not fit_calls
    assert_same_tables(compare_custom_gate(cache=False), result)


def test_missing_dask_error_names_extra(labelled_samples, monkeypatch, tmp_path):
    np.savez(tmp_path / "walks.npz", **labelled_samples)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "gatewise[dask]" in get_cli_error("compare", tmp_path / "walks.npz", "--scheduler", "unused")


@pytest.fixture
def dask_client(tmp_path):
    """Two worker processes on loopback, which are restarted when they die, as joblib's active back end."""
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask", wait_for_workers_timeout=120),
    ):
        yield client


def kill_workers_with_data(client):
    """Send SIGKILL to each worker that has a replica of the scattered job function, and return how many there were."""
    holders = {worker for key, workers in client.who_has().items() if key.startswith("partial") for worker in workers}
    for pid in client.run(os.getpid, workers=list(holders)).values() if holders else ():
        os.kill(pid, signal.SIGKILL)
    return len(holders)


@pytest.mark.parametrize("moment", ["after_scatter", "after_first_fit"])
def test_compare_survives_loss_of_scattered_data(moment, labelled_samples, dask_client, monkeypatch):
    kill_counts = []
    owner, name = (dask_client, "scatter") if moment == "after_scatter" else (ResultCache, "store_entry")
    original = getattr(owner, name)

    def call_then_kill(*arguments, **keywords):
        result = original(*arguments, **keywords)
        if not kill_counts:
            kill_counts.append(kill_workers_with_data(dask_client))
        return result

    monkeypatch.setattr(owner, name, call_then_kill)
    result = run_small_comparison(labelled_samples, cv=5, cache=False)
    assert kill_counts[0] >= 1
    assert sum(event["action"] == "scatter" for _, event in dask_client.get_events("all")) > 1
    with joblib.parallel_config(backend="sequential"):
        assert_same_tables(result, run_small_comparison(labelled_samples, cv=5, cache=False))


def test_fit_that_kills_every_dask_worker_fails_alone(labelled_samples, dask_client):
    def score(model, X, y):
        if getattr(model, "activation", None) == "sst":
            os._exit(1)
        return model.score(X, y)

    cv = [(np.arange(60), np.arange(60, 120))]
    result = run_small_comparison(labelled_samples, activations=["sst", "standard"], cv=cv, scoring=score)
    assert result.runs.score.isna().tolist() == [True, False]
    assert "exited unexpectedly" in result.failures.error[0]


def is_running(process):
    try:
        return process.is_running() and process.status() != "zombie"
    except pytest.importorskip("psutil").NoSuchProcess:
        return False


def wait_until(condition, timeout=180):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


@requires_two_cores
@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("moment", "signal_name"), [("start", "SIGKILL"), ("start", "SIGTERM"), ("first_result", "SIGKILL")]
)
def test_killed_compare_leaves_no_child_process(moment, signal_name, labelled_samples, tmp_path):
    psutil = pytest.importorskip("psutil")
    np.savez(tmp_path / "walks.npz", **labelled_samples)
    options = ["--n-jobs", "2", "--n-seeds", "50", "--epochs", "1", "--network", "plain", "--cache", tmp_path]
    command = [sys.executable, "-m", "gatewise", "compare", tmp_path / "walks.npz", *options]
    children = []

    def is_ready():
        assert is_running(parent)
        children[:] = parent.children(recursive=True)
        worker_count = sum("--process-name" in child.cmdline() for child in children if is_running(child))
        return worker_count == 2 and (moment == "start" or any(tmp_path.glob("fits/*.json")))

    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as parent:
        try:
            wait_until(is_ready)
            parent.send_signal(getattr(signal, signal_name))
            wait_until(lambda: not any(map(is_running, children)), timeout=60)
        finally:
            for process in filter(is_running, [parent, *children]):
                process.kill()


@requires_two_cores
def test_fit_is_not_cached_if_worker_imports_another_function(labelled_samples, monkeypatch, tmp_path):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    monkeypatch.setattr(comparing, "GATE_POWER", 3)  # The workers import the module with its original value.
    gw.register_activation("custom", comparing.compute_powered_sigmoid)
    result = run_small_comparison(labelled_samples, activations=["standard", "custom"], n_jobs=2, cache=tmp_path)
    assert result.failures.arm.tolist() == ["custom", "custom"]
    assert "'custom' gives other outputs" in result.failures.error[0]
    assert len(list(tmp_path.rglob("*.json"))) == 2


def test_use_dask_cluster_rejects_malformed_address():
    pytest.importorskip("distributed")
    with pytest.raises(ParameterError, match="scheduler address 'unknown://'"), use_dask_cluster("unknown://"):
        pass
