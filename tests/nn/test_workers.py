"""The layers in Python threads, in forked and spawned workers, and under DistributedDataParallel."""

import multiprocessing
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from tests.support.compare import (
    assert_close,
    assert_equal,
    call_with_seed,
    make_reference_layer,
    run_forward_backward,
    use_thread_count,
)
from tests.support.cpu import force_partition, requires_openmp
from tests.support.layers import make_input, make_layer
from tests.support.processes import call_in_fresh_process

requires_fork = pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="the system has no fork"
)
parametrize_partitions = pytest.mark.parametrize(
    ("partition", "hidden_size", "batch"), [("batch", 19, 40), pytest.param("hidden", 277, 1, marks=requires_openmp)]
)
# Python 3.12 and later warn when a process with threads forks, which is the case under test.
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


def map_in_threads(function, items):
    barrier = threading.Barrier(len(items))

    def run_item(item):
        torch.set_num_threads(2)
        barrier.wait(60)
        return function(item)

    with use_thread_count(2), ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(run_item, items))


@parametrize_partitions
def test_one_layer_runs_in_several_threads(partition, hidden_size, batch):
    layer = make_layer("trained", hidden_size=hidden_size)
    inputs = [make_input(layer, 20 + index // 2, batch) for index in range(4)]
    with use_thread_count(2), force_partition(partition):
        expected = [[run_forward_backward(layer, x)] * 5 for x in inputs]
        assert_equal(map_in_threads(lambda x: [run_forward_backward(layer, x) for _ in range(5)], inputs), expected)


def test_python_threads_trace_and_compile_concurrently():
    slopes = (0.81, 0.82, 0.82)
    layers = [make_layer(gate=lambda x, slope=slope: torch.sigmoid(slope * x)) for slope in slopes]
    x = make_input(layers[0])
    assert_close(
        map_in_threads(lambda layer: run_forward_backward(layer, x), layers),
        [run_forward_backward(make_reference_layer(layer), x) for layer in layers],
    )


class LayerResultDataset(torch.utils.data.Dataset):
    def __init__(self, layer, inputs):
        self.layer, self.inputs = layer, inputs

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, index):
        return run_forward_backward(self.layer, self.inputs[index])


@pytest.mark.parametrize("method", [pytest.param("fork", marks=requires_fork), "spawn"])
def test_layer_runs_in_data_loader_worker(method):
    layer = make_layer("trained")
    data = LayerResultDataset(layer, [make_input(layer, 20, 90), make_input(layer)])
    with use_thread_count(2):
        expected = [data[0], data[1]]
        loader = DataLoader(data, batch_size=None, num_workers=1, multiprocessing_context=method, timeout=90)
        assert_close(list(loader), expected)


@requires_fork
@parametrize_partitions
def test_forked_child_runs_threads_and_completes_parent_backward(partition, hidden_size, batch):
    """OpenMP would deadlock waiting for the parent's threads. The child's tensor ops are too small to need them."""
    layer = make_layer("trained", hidden_size=hidden_size).requires_grad_(False)
    x = make_input(layer, 30, batch).requires_grad_()

    def compute_gradient(output):
        return torch.autograd.grad(output.sum(), x, retain_graph=True)[0]

    def check_gradients():
        assert_close([compute_gradient(pending_output), compute_gradient(layer(x)[0])], [expected] * 2)

    with use_thread_count(2), force_partition(partition):
        pending_output = layer(x)[0]
        expected = compute_gradient(pending_output)
        child = multiprocessing.get_context("fork").Process(target=check_gradients)
        child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def make_replica():
    layer = call_with_seed(make_layer, "trained")
    return layer, call_with_seed(make_input, layer, batch=6)


def train_model(model, x):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(3):
        optimizer.zero_grad()
        model(x)[0].square().mean().backward()
        optimizer.step()


def train_replica(rank, store):
    distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
    layer, x = make_replica()
    reference = make_reference_layer(layer)
    train_model(DistributedDataParallel(layer), x.chunk(2, dim=1)[rank])
    train_model(reference, x.double())
    distributed.barrier()
    distributed.destroy_process_group()
    assert_close(dict(layer.state_dict()), dict(reference.state_dict()))


@pytest.mark.skipif(not distributed.is_available(), reason="torch was built without torch.distributed")
def test_distributed_replicas_match_full_batch_training(tmp_path):
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))

    def start_replica(rank):
        store = (tmp_path / "store").as_uri()
        call_in_fresh_process(train_replica, rank, store, GLOO_SOCKET_IFNAME=loopback, OMP_NUM_THREADS="1")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(start_replica, range(2)))
