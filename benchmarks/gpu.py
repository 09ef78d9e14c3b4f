"""Run the GPU benchmark, then write benchmarks/gpu_results.json and docs/benchmarks/gpu.md."""

import argparse
import multiprocessing
import os
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from string import Template

import torch

from benchmarks import results, tables
from benchmarks.baselines import make_runners
from benchmarks.cells import MAIN_CELLS
from benchmarks.results import Results, Row
from benchmarks.sections import layers, nipuna, unequal_lengths
from benchmarks.shapes import MODES, ProblemShape
from benchmarks.workload import Workload
from gatewise.kernels.backends.triton.tiling.registers import MAX_REGISTER_HIDDEN_SIZE

RESULTS_FILE = Path(__file__).with_name("gpu_results.json")
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks" / "gpu.md"

SHAPES = (
    ProblemShape(1, 128, 9, 64),
    ProblemShape(17, 33, 13, 23),
    ProblemShape(32, 1024, 3, 32),
    ProblemShape(50, 75, 63, 77),
    ProblemShape(64, 128, 9, 64),
    ProblemShape(64, 128, 9, 128),
    ProblemShape(512, 32, 10, 64),
    ProblemShape(512, 128, 40, 128),
    ProblemShape(32, 30, 1662, 64),
    ProblemShape(9, 40, 33, 300),
    ProblemShape(64, 128, 128, 256),
    ProblemShape(32, 32, 256, 512),
    ProblemShape(512, 16, 100, 200),
)
_UNEQUAL_SHAPES = (ProblemShape(32, 100, 12, 64), ProblemShape(64, 256, 9, 128), ProblemShape(64, 128, 128, 256))
_NIPUNA_SIZES = ((32, 32, 14, 14), (256, 64, 56, 56))
_MAX_WORKERS = 12


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--page-only", action="store_true", help="write the page from the existing results file")
    if not parser.parse_args().page_only:
        if not torch.cuda.is_available():
            sys.exit("CUDA is not available")
        results.save_results(run_benchmark(), RESULTS_FILE)
    text = render_page(results.load_results(RESULTS_FILE))
    PAGE.write_text(text, encoding="utf-8")
    print(text)


def run_benchmark() -> Results:
    # Triton caches compiled kernels on disk, so worker processes can compile them in parallel.
    with multiprocessing.get_context("spawn").Pool(min(os.cpu_count() or 1, _MAX_WORKERS)) as pool:
        pool.starmap(_compile_layer, product(MAIN_CELLS, SHAPES), chunksize=1)
    versions = {name: version(name) for name in ("torch", "triton", "jax") if find_spec(name)}
    _set_tf32(False)
    report_data: Results = {
        "machine": {"card": torch.cuda.get_device_name(), "cudnn": torch.backends.cudnn.version(), **versions},
        "layers": results.collect_rows("layers", _measure_layers()),
        "unequal_lengths": results.collect_rows(
            "unequal lengths", unequal_lengths.measure_section(_UNEQUAL_SHAPES, "cuda")
        ),
        "nipuna": results.collect_rows("nipuna", nipuna.measure_section(_NIPUNA_SIZES, "cuda")),
    }
    _set_tf32(True)
    report_data["tf32"] = results.collect_rows(
        "TF32", layers.measure_section(MAIN_CELLS, ["training"], SHAPES, ["torch"], 3, "cuda")
    )
    return report_data


def _measure_layers() -> Iterator[Row]:
    for cell in MAIN_CELLS:
        # JAX's scan takes seconds per shape to compile, so it runs only the cell that cuDNN lacks.
        baselines = ["torch", "loop", *(["jax"] if cell == "SSTGRU" and _has_jax_gpu_backend() else [])]
        yield from layers.measure_section([cell], MODES, SHAPES, baselines, 3, "cuda")


def _has_jax_gpu_backend() -> bool:
    """The JAX build that the CPU benchmark installs has none."""
    # Importing the baseline applies its settings before JAX initializes.
    return bool(find_spec("jax")) and import_module("benchmarks.baselines.jax_scan").jax.default_backend() == "gpu"


def _set_tf32(is_allowed: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = is_allowed


def _compile_layer(cell: str, shape: ProblemShape) -> None:
    for mode, tf32 in product(MODES, (False, True)):
        _set_tf32(tf32)
        workload = Workload.create_random(MAIN_CELLS[cell], shape, mode, "cuda")
        with workload.make_grad_context():
            make_runners(results.GATEWISE, workload)[0].run()


def render_page(report_data: Results) -> str:
    def make_means_table(name: str, is_small: bool) -> list[tables.Record]:
        sizes = ((row, ProblemShape(*row["shape"]).hidden_size) for row in report_data[name])
        return tables.make_means_table([row for row, size in sizes if (size <= MAX_REGISTER_HIDDEN_SIZE) == is_small])

    contents = {
        "small_means": make_means_table("layers", True),
        "large_means": make_means_table("layers", False),
        "small_tf32_means": make_means_table("tf32", True),
        "large_tf32_means": make_means_table("tf32", False),
        **{
            name: list(map(tables.SECTION_FORMATTERS[name], report_data[name]))
            for name in ("unequal_lengths", "nipuna")
        },
    }
    return Template(Path(__file__).with_name("gpu_page.md").read_text(encoding="utf-8")).substitute(
        {name: tables.format_markdown(table) for name, table in contents.items()},
        machine=", ".join(f"{name} {value}" for name, value in report_data["machine"].items()).removeprefix("card "),
        every_shape=tables.format_shape_sections(report_data["layers"]),
    )


if __name__ == "__main__":
    main()
