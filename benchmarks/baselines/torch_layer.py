"""`torch.nn.GRU` or `torch.nn.LSTM`, whose gates are always sigmoids."""

from benchmarks.workload import BenchmarkRunner, Workload


def make_runners(workload: Workload) -> list[BenchmarkRunner]:
    return [
        BenchmarkRunner(
            "torch",
            workload.cell.torch_equivalent,
            workload.make_layer_run(workload.cell.build_torch_layer(workload.shape)),
        )
    ]
