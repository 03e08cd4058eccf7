"""CSV and TSV. Every cell is read as text, so that ids and numbers come back as they were typed.

Arrow parses the file a block at a time. It cannot keep a malformed line, so a block that has one
is mended first.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.cells import NUMBER_FORMAT, to_texts
from placekind.tables.chunks import BYTES_PER_CHUNK, Chunks, cut_up
from placekind.tables.formats.base import Reading, format_suffix
from placekind.tables.formats.formulas import escaped, unescaped
from placekind.tables.formats.header import ROWS_LOOKED_AT, Header, find_header, numbered_names
from placekind.tables.formats.malformed import Mender
from placekind.tables.formats.text import TextFile, lines_of
from placekind.tables.limits import MAX_CELL_BYTES, MAX_UNPACKED, check_shape

SEPARATORS = ",;\t|"


class _Layout(NamedTuple):
    separator: str
    header: Header
    names: list[str]
    lines_above: int  # Of the header, without the blank ones.
    first_line: int  # Of the rows, counted from 0.
    fit: float  # The share of the first rows that have a cell for each name.


def read(path: Path, how: Reading) -> pa.Table:
    return pa.concat_tables(_tables(TextFile(path, how.encoding, MAX_UNPACKED), how))


def chunks(path: Path, how: Reading, max_rows: int) -> Chunks:
    file = TextFile(path, how.encoding)
    expected = max(file.line_count // max_rows, file.size // BYTES_PER_CHUNK) + 1
    return Chunks(cut_up(_tables(file, how), max_rows), expected)


def _tables(file: TextFile, how: Reading) -> Iterator[pa.Table]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_BYTES))
    blocks = file.blocks()
    first = next(blocks, "")
    top = list(islice(lines_of(first), ROWS_LOOKED_AT))
    layout = _choose_layout(top, how, file.path)
    layout.header.report(file.path, layout.lines_above)
    names, separator = (
        unescaped(pl.Series(layout.names, dtype=pl.String).to_arrow()).to_pylist(),
        layout.separator,
    )
    check_shape(file.path, len(names))
    mender = Mender(file, names, separator, layout.first_line + 1)
    for block in chain([first[sum(map(len, top[: layout.first_line])) :]], blocks):
        columns = _parsed(block, separator, len(names))
        if columns is None:
            columns = [
                cells.to_arrow().cast(pa.string()) for cells in mender.columns(block, blocks)
            ]
        else:
            mender.line += block.count("\n") or block.count("\r")
        yield pa.Table.from_arrays(list(map(unescaped, _without_blank_rows(columns))), names)


def _without_blank_rows(columns: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    """A spreadsheet saves a blank row as a line of separators."""
    is_blank = pl.repeat(len(columns) > 1, len(columns[0]), eager=True)
    for column in columns:
        if not (is_blank := is_blank & pl.Series(pc.binary_length(column)).eq(0)).any():
            return columns
    return [column.filter((~is_blank).to_arrow()) for column in columns]


def _choose_layout(top: list[str], how: Reading, path: Path) -> _Layout:
    """By the separator that gives a known header, and then rows of its width."""
    separators = "\t" + SEPARATORS if format_suffix(path) == ".tsv" else SEPARATORS
    layouts = [layout for separator in separators if (layout := _layout(top, separator, how))]
    if not layouts:
        raise PlacekindError(f"{path} is empty. It needs a header and at least one row.")
    return max(
        layouts, key=lambda way: (way.header.known > 0, len(way.names) > 1, way.fit, len(way.names))
    )


def _layout(top: list[str], separator: str, how: Reading) -> _Layout | None:
    reader = csv.reader(top, delimiter=separator)
    records = [(row, reader.line_num) for row in reader if "".join(row).strip()]
    if not records:
        return None
    rows = [row for row, _ in records]
    header = find_header(rows, how)
    if header.at is None:
        names, above, end = numbered_names(mode(map(len, rows))), 0, 0
    else:
        names, above, end = list(header.names), header.at, records[header.end - 1][1]
    fit = sum(len(row) == len(names) for row in rows[above:]) / len(rows)
    return _Layout(separator, header, names, above, end, fit)


def _parsed(block: str, separator: str, width: int) -> list[pa.ChunkedArray] | None:
    """None if the block has a malformed line, or ends within a cell."""
    cell = f'(?:"(?:[^"]|"")*"|[^"{separator}\r\n][^{separator}\r\n]*)?'
    well_quoted = rf"\A{cell}(?:[{separator}\r\n]{cell})*\z"
    if '"' in block and not pl.Series([block]).str.contains(well_quoted).item():
        return None
    names, data = numbered_names(width), block.encode()
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        return list(table.columns)
    return None


def write(tables: Iterable[pa.Table], draft: Path, path: Path) -> None:
    separator, formulas = "," if path.suffix.lower() == ".csv" else "\t", 0
    with draft.open("wb") as file:
        for number, table in enumerate(tables):
            if number == 0:  # With a byte order mark, without which Excel guesses wrongly.
                header, names = io.StringIO(), pl.Series(table.column_names, dtype=pl.String)
                csv.writer(header, delimiter=separator, lineterminator="\n").writerow(
                    escaped(names)
                )
                file.write(header.getvalue().encode("utf-8-sig"))
            texts = list(map(_texts, table.schema, table.columns))
            # Polars wants distinct column names and a file's header need not have them.
            cells = pl.DataFrame({str(at): escaped(column) for at, column in enumerate(texts)})
            formulas += sum(int((a != b).sum()) for a, b in zip(texts, cells, strict=True))
            cells.write_csv(body := io.BytesIO(), separator=separator, include_header=False)
            file.write(body.getbuffer())
    if formulas:
        log.warning(
            f"Putting ' before {formulas:,} cells that a spreadsheet would run as formulas."
        )


def _texts(field: pa.Field, column: pa.ChunkedArray) -> pl.Series:
    """A sheet may keep a postcode as a number, which its format pads with zeros."""
    texts, style = to_texts(column), (field.metadata or {}).get(NUMBER_FORMAT, b"")
    is_padded = pa.types.is_integer(field.type) and re.fullmatch(b"0+", style)
    return texts.str.zfill(len(style)) if is_padded else texts.replace("", None)
