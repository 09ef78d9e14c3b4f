"""``gatewise demo``."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from gatewise._utils.files import check_output, format_csv, write_atomically
from gatewise.cli.options import JsonOption, SeedOption, choose_report_path, make_path_option
from gatewise.cli.rendering.comparison import print_comparison
from gatewise.cli.rendering.console import print_fields, print_json, print_lines, print_notes
from gatewise.cli.rendering.scores import format_summary, serialize_summary
from gatewise.exceptions import ParameterError


def run_command(
    report: Annotated[Path | None, make_path_option(help="HTML report to write. Default: a new file.")] = None,
    write_data: Annotated[
        Path | None,
        make_path_option(metavar="DIRECTORY", help="Write the demo data to train.csv and test.csv, and exit."),
    ] = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Train, benchmark and compare SST on bundled data.

    Trains an SST classifier on the Japanese Vowels data set, times its layer against torch.nn.GRU, and compares it
    with the standard activations by 5-fold cross-validation on the training set.
    """
    from gatewise.data.japanese_vowels import CREDIT, load_japanese_vowels

    if report and write_data:
        raise ParameterError("--write-data produces no report; remove --report")
    if report:
        check_output(report)
    if write_data:
        paths = _write_data(write_data)
        print_notes(f"Data: {CREDIT}")
        (print_json if as_json else print_fields)(paths)
        return
    print_notes(f"Classifying nine speakers. Data: {CREDIT}")

    from gatewise.cli.layer_speed import measure_layer_speed
    from gatewise.comparison import compare
    from gatewise.estimators import SequenceClassifier
    from gatewise.estimators.summary import fit_and_summarize

    train_set, test_set = load_japanese_vowels("train"), load_japanese_vowels("test")
    model = SequenceClassifier(verbose=True, random_state=seed)
    summary = fit_and_summarize(model, train_set, test_set)

    print_notes("Timing the layer against torch.nn.GRU")
    sizes = model.batch_size, int(train_set.lengths.max()), len(train_set.channels), model.module_.config.hidden_size
    speed = measure_layer_speed(*sizes)
    speedup = speed["torch_seconds"] / speed["sst_seconds"]
    if not as_json:
        times = f"{speed['sst_seconds'] * 1e3:.2f} ms against {speed['torch_seconds'] * 1e3:.2f} ms"
        speed_fields = {
            "Layer speed": f"{speedup:.1f}x torch.nn.GRU's: {times}, forward and backward",
            "Timed at": "batch {batch}, {steps} steps, {inputs} inputs, {units} units, {threads} threads".format(
                **speed
            ),
        }
        print_fields(format_summary(summary) | speed_fields)
        print_lines("")

    print_notes("Comparing SST with the standard activations")
    titled_set = replace(train_set, source=Path("Japanese Vowels"))
    result = compare(model, titled_set, cv=5, n_seeds=1, random_state=seed, n_jobs=-1, cache=False)
    report = report or choose_report_path("demo")
    result.to_html(report)
    if as_json:
        demo_fields = {"speedup": speedup, "layer_speed": speed, "report": report}
        print_json(result.to_json() | serialize_summary(summary) | demo_fields)
    else:
        print_comparison(result, report)


def _write_data(directory: Path) -> dict[str, Path]:
    """Write both splits in long layout. An existing file is never replaced, and must have the same content."""
    from gatewise.data.japanese_vowels import load_japanese_vowels

    paths, new_files = {}, {}
    for split in ("train", "test"):
        data, path = load_japanese_vowels(split), directory / f"{split}.csv"
        samples = enumerate(zip(data.X, data.y, strict=True))  # type: ignore[arg-type]
        rows = ((index, label, *step) for index, (sample, label) in samples for step in sample)
        paths[split], content = path, format_csv(["sequence", "label", *data.channels], rows).encode()
        if not os.path.lexists(path):
            new_files[path] = content
        elif not path.is_file() or path.read_bytes() != content:
            raise ParameterError(f"{path} already exists; set --write-data to another directory")
    directory.mkdir(parents=True, exist_ok=True)
    for path, content in new_files.items():
        write_atomically(path, content)
    return paths
