"""Make a table's text valid. Arrow takes it on trust, and Polars crashes on what is not."""

import codecs
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa

from placekind.errors import PlacekindError
from placekind.progress import log

MAX_BAD_CELLS = 10


def whole_characters(text: str) -> str:
    """JSON and Excel can spell half an emoji, as a post that was cut off ends in."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def text_array(texts: Sequence[str | None]) -> pa.Array:
    with suppress(UnicodeEncodeError):
        return pa.array(texts, pa.string())
    return pa.array([text and whole_characters(text) for text in texts], pa.string())


def with_valid_text(table: pa.Table, where: str) -> pa.Table:
    for at, field in enumerate(table.schema):
        try:
            table[at].validate(full=True)
        except pa.ArrowInvalid as error:
            column = _mended(table[at], f"the column {field.name!r} of {where}", error)
            table = table.set_column(at, field, column)
    return table


def _mended(column: pa.ChunkedArray, where: str, error: Exception) -> pa.Array:
    """Half a character at a cell's end is dropped: formats of fixed width cut text by bytes."""
    try:
        cells = column.cast(pa.large_binary()).to_pylist()
    except pa.ArrowException:
        raise PlacekindError(f"Cannot read {where}: {error}. Save it as UTF-8.") from error
    texts = [None if cell is None else codecs.utf_8_decode(cell, "replace")[0] for cell in cells]
    bad = [
        row for row, text in enumerate(texts) if text is not None and text.encode() != cells[row]
    ]
    garbled = sum("\ufffd" in str(texts[row]) for row in bad)
    if garbled > max(MAX_BAD_CELLS, sum(not (cell or b"").isascii() for cell in cells) - garbled):
        raise PlacekindError(
            f"The text in {where} is not UTF-8, from row {bad[0] + 1} on. Name a Shapefile's "
            "encoding with --encoding, or save the table as UTF-8."
        )
    if bad:
        log.warning(
            f"Mending broken characters in {len(bad):,} cells of {where}, from row {bad[0] + 1}."
        )
    return pa.array(texts, pa.large_string()).cast(column.type)
