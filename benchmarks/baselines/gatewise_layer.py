"""The gatewise layer."""

from benchmarks.workload import BenchmarkRunner, Workload


def make_runners(workload: Workload) -> list[BenchmarkRunner]:
    layer = workload.cell.build_layer(workload.shape, workload.backend)
    return [BenchmarkRunner("gatewise", workload.cell, workload.make_layer_run(layer))]
