"""Parsing of Parquet files, whose columns are already named and typed."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gatewise.data.limits import check_byte_count
from gatewise.data.table_options import TableOptions
from gatewise.data.tables.arrays import Cells, is_supported_type
from gatewise.data.tables.errors import TableError
from gatewise.data.tables.raw_table import RawTable, check_table_size
from gatewise.data.tables.registry import register_table_format


@register_table_format(".parquet", ".pq", signatures=(b"PAR1",))
def read_parquet(path: Path, options: TableOptions) -> RawTable:
    """Read a Parquet file, except its columns of lists, structs or bytes."""
    import pyarrow.parquet

    subject = f"{path.name}, unpacked,"
    try:
        with path.open("rb") as source:
            metadata = pyarrow.parquet.read_metadata(source)
            schema = metadata.schema.to_arrow_schema()
            names = [column.name for column in schema if is_supported_type(column.type)]
            check_table_size(path.name, metadata.num_rows, len(names))
            row_groups = map(metadata.row_group, range(metadata.num_row_groups))
            check_byte_count(subject, sum(row_group.total_byte_size for row_group in row_groups))
            # Text stays dictionary-encoded until its decoded size is checked: every row may repeat one long value.
            text_names = {column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"}
            file = pyarrow.parquet.ParquetFile(source, metadata=metadata, read_dictionary=list(text_names & set(names)))
            table = file.read(list(dict.fromkeys(names)))
        chunks = (chunk for column in table.columns for chunk in column.chunks)
        check_byte_count(subject, sum(map(_compute_decoded_size, chunks)))
        return RawTable.from_arrow(table, schema)
    except (pa.ArrowException, OSError) as error:
        raise TableError(f"the file is not a readable Parquet file: {error}") from None


def _compute_decoded_size(cells: Cells) -> int:
    if pa.types.is_dictionary(cells.type) and "string" in str(cells.type.value_type):
        return int(pc.sum(pc.binary_length(cells.dictionary).take(cells.indices), min_count=0).as_py())
    return int(cells.nbytes)
