"""The ARFF files of the UCR and UEA archives: one sample per line, with its class or target in the last attribute."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatewise._utils.formatting import format_name_list
from gatewise.data.dataset import Dataset
from gatewise.data.inference.planner import Planner
from gatewise.data.limits import check_array_size
from gatewise.data.readers.arrays import attach_targets, attach_text_labels
from gatewise.data.readers.errors import translate_read_errors
from gatewise.data.readers.registry import register_reader
from gatewise.data.readers.text import read_text
from gatewise.exceptions import DataError


@register_reader(".arff", ".arff.gz")
def read_arff(path: Path, planner: Planner) -> Dataset:
    """Read samples whose steps are numbered attributes, or whose channels are the rows of a relational attribute."""
    from scipy.io import arff

    text, notes = read_text(path, planner)
    check_array_size("the values", [text.count(b",")], 64)
    with translate_read_errors():
        try:
            records, header = arff.loadarff(io.StringIO(text.decode()))
        except (NotImplementedError, IndexError, StopIteration, UnicodeError) as error:
            cause = str(error) or "no @data line"
            raise DataError(f"the ARFF file is incomplete or unsupported ({cause}); save it as CSV or .ts") from error
        if not len(records):
            raise DataError("there is no sample after @data")
        names, types = header.names(), header.types()
        has_y = types[-1] == "nominal" or (len(names) > 1 and names[-1].lower() == "target")
        data = Dataset(_extract_samples(records, names[:-1] if has_y else names, types[0]), notes=notes)
    if not has_y or (planner.options.label == "none" and not planner.options.target):
        return data
    if types[-1] != "nominal":
        return attach_targets(data, records[names[-1]], "target")
    labels = np.char.decode(records[names[-1]]).tolist()
    return attach_text_labels(data, [None if label == "?" else label for label in labels])


def _extract_samples(records: NDArray[Any], names: list[str], first_type: str) -> NDArray[np.float64]:
    """Return the attributes `names` with shape `(samples, time, channels)`."""
    from numpy.lib.recfunctions import structured_to_unstructured

    from gatewise.data.inference.wide_columns import find_wide_columns

    if first_type == "relational" and len(names) == 1:
        return np.stack([structured_to_unstructured(channels, np.float64).T for channels in records[names[0]]])
    column_map = find_wide_columns(names)
    if column_map is None or len(column_map.columns) != len(names):
        raise DataError(
            f"the attributes {format_name_list(names)} are not the numbered steps of a sample; save the file as CSV"
        )
    values = structured_to_unstructured(records[column_map.columns], np.float64)
    return values.reshape(len(records), -1, len(column_map.channels))
