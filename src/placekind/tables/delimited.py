"""CSV and TSV. Every cell is read as text, so that ids and numbers come back as they were typed."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import chardet
import polars as pl
import pyarrow as pa

from placekind.errors import PlacekindError
from placekind.progress import log

SEPARATORS = ",;\t|"
LINES_ABOVE_HEADER = 30
ROWS_PER_BATCH = 20_000
# What spreadsheets save. Given every encoding, the detector takes "café" for Maltese or Baltic.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("gb18030", "big5", "cp932", "cp949"),
)


def read_delimited(path: Path, is_header: Callable[[str], bool], encoding: str | None) -> pa.Table:
    """Read the table whose header is the line with the most cells that pass `is_header`."""
    data = path.read_bytes()
    encoding = encoding or _detect_encoding(data, path)
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding=encoding, newline="")
        return _parse(text, is_header, path)
    except (UnicodeError, LookupError) as error:
        raise PlacekindError(
            f"Cannot read {path} as {encoding} ({error}). Name its encoding with --encoding."
        ) from error


def read_lines(path: Path) -> list[str]:
    data = path.read_bytes()
    return data.decode(_detect_encoding(data, path)).splitlines()


def _detect_encoding(data: bytes, path: Path) -> str:
    found = chardet.detect(data, max_bytes=max(len(data), 1), include_encodings=ENCODINGS)
    encoding = found["encoding"]
    if encoding is None:
        raise PlacekindError(f"{path} is not a text file. Save the table as CSV or Parquet.")
    if not encoding.lower().startswith(("ascii", "utf")):
        log.warning(f"Reading {path} as {encoding}. If that is wrong, use --encoding.")
    return encoding


def _parse(text: TextIO, is_header: Callable[[str], bool], path: Path) -> pa.Table:
    top = [line.lstrip("\ufeff") for line in islice(text, LINES_ABOVE_HEADER)]
    if not "".join(top).strip():
        raise PlacekindError(
            f"{path} is empty. It needs a header line, then one line for each row."
        )
    try:
        skipped, separator, header = _find_header(top, is_header)
    except csv.Error as error:
        raise PlacekindError(f"Cannot find a header at the top of {path}: {error}.") from error
    text.seek(0)
    rows = _rows(islice(text, skipped + 1, None), separator, len(header), path, skipped + 1)
    cells = pl.Series(dtype=pl.String)
    while batch := list(chain.from_iterable(islice(rows, ROWS_PER_BATCH))):
        cells.append(pl.Series(batch, dtype=pl.String))
    columns = [cells.gather_every(len(header), at).to_arrow() for at in range(len(header))]
    return pa.Table.from_arrays(columns, names=header)


def _find_header(top: list[str], is_header: Callable[[str], bool]) -> tuple[int, str, list[str]]:
    """The header's line, separator and cells. Titles and notes may stand above it."""
    candidates = [
        (number, separator, next(csv.reader([line], delimiter=separator)))
        for number, line in enumerate(top)
        for separator in SEPARATORS
        if line.strip()
    ]
    return max(candidates, key=lambda c: (sum(map(is_header, c[2])), -c[0], len(c[2])))


def _rows(
    lines: Iterator[str], separator: str, width: int, path: Path, lines_before: int
) -> Iterator[list[str]]:
    reader = csv.reader(lines, delimiter=separator, strict=True)
    last_line = 0
    try:
        for row in reader:
            if len(row) != width:
                if any(cell.strip() for cell in row[width:]):
                    raise csv.Error(f"it has {len(row)} cells and the header has {width}")
                row = (row + [""] * width)[:width] if any(cell.strip() for cell in row) else []
            last_line = reader.line_num
            if row:
                yield row
    except csv.Error as error:
        raise PlacekindError(
            f"Cannot read line {lines_before + last_line + 1} of {path}: {error}. Put double "
            f'quotes around a cell that holds {separator!r} or a quote, and write its quotes as "".'
        ) from error


def write_delimited(table: pa.Table, path: Path, separator: str) -> None:
    # Polars wants distinct column names and a file's header need not have them.
    cells = pl.DataFrame({str(i): _as_cells(column) for i, column in enumerate(table.columns)})
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(table.column_names)
    with path.open("wb") as file:
        file.write(header.getvalue().encode())
        cells.write_csv(file, separator=separator, include_header=False)


def _as_cells(column: pa.ChunkedArray) -> pl.Series:
    """Nested values become JSON and bytes become hexadecimal, since a cell holds only text."""
    if pa.types.is_nested(column.type):
        values = column.to_pylist()
        texts = [v if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in values]
        return pl.Series(texts, dtype=pl.String)
    cells = pl.Series(column)
    if cells.dtype == pl.Binary:
        return cells.bin.encode("hex")
    if cells.dtype == pl.Duration:
        return cells.dt.to_string()
    return cells.replace("", None) if cells.dtype == pl.String else cells
