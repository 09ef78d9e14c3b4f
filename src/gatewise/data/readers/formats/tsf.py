"""The ``.tsf`` format of the Monash forecasting archive: one series per line, after its colon-separated attributes."""

from pathlib import Path

import numpy as np

from gatewise.data.dataset import Dataset
from gatewise.data.inference.planner import Planner
from gatewise.data.limits import check_array_size
from gatewise.data.readers.errors import translate_read_errors
from gatewise.data.readers.registry import register_reader
from gatewise.data.readers.text import iterate_lines, read_text
from gatewise.exceptions import DataError


@register_reader(".tsf", ".tsf.gz")
def read_tsf(path: Path, planner: Planner) -> Dataset:
    """Read each series as an unlabelled, univariate sample. Its attributes, such as its name, become its origins."""
    text, notes = read_text(path, planner)
    check_array_size("the series", [text.count(b",")], 8)
    lines, names, samples, attributes = iterate_lines(text, "#"), [], [], []
    for _, line in lines:
        keyword, *words = line.split()
        if keyword.lower() == "@data":
            break
        names += words[:1] if keyword.lower() == "@attribute" else []
    for line_number, line in lines:
        *fields, values = line.split(":")
        with translate_read_errors(f"line {line_number}"):
            if len(fields) != len(names):
                raise DataError(f"the header declares {len(names)} attributes, but the line has {len(fields)}")
            samples.append(np.array(values.rstrip(",").replace("?", "nan").split(","), np.float64))
        attributes.append(fields)
    if not samples:
        raise DataError("not a .tsf file, or a truncated one: no series follows a @data line")
    return Dataset(samples, origins=dict(zip(names, np.array(attributes, str).T, strict=True)), notes=notes)
