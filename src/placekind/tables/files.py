"""Read and write whole tables. A file's extension picks its format."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from placekind.errors import PlacekindError
from placekind.outputs import atomic
from placekind.tables.columns import is_known_header
from placekind.tables.delimited import read_delimited, write_delimited
from placekind.tables.frames import Table, to_arrow

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
PARQUET = (".parquet", ".pq")


def check_format(path: Path) -> None:
    known = [*SEPARATORS, *PARQUET]
    if path.suffix.lower() not in known:
        raise PlacekindError(
            f"The extension of {path} is not that of a supported format. Use {', '.join(known)}."
        )


def read_table(
    path: str | Path, *, encoding: str | None = None, headers: Iterable[str] = ()
) -> pa.Table:
    """Read every row and column of a file, unchanged.

    `headers` names columns with unusual spellings, which helps to find a CSV file's header line.
    """
    path, named = Path(path), set(headers)
    if not path.is_file():
        raise PlacekindError(f"There is no file {path}. Check the path.")
    check_format(path)
    if path.stat().st_size == 0:
        raise PlacekindError(f"{path} is empty. It needs a header and at least one row.")
    try:
        if path.suffix.lower() in PARQUET:
            with pq.ParquetFile(path) as file:
                return file.read()
        return read_delimited(path, lambda cell: cell in named or is_known_header(cell), encoding)
    except (OSError, pa.ArrowException) as error:
        raise PlacekindError(f"Cannot read {path}: {error}") from error


def write_table(table: Table, path: str | Path) -> None:
    """Write a table. The file appears only once it is complete."""
    path = Path(path)
    check_format(path)
    with atomic(path) as draft:
        if path.suffix.lower() in PARQUET:
            pq.write_table(to_arrow(table), draft)
        else:
            write_delimited(to_arrow(table), draft, SEPARATORS[path.suffix.lower()])
