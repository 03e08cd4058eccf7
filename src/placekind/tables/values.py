"""Turn cells, as people type them, into clean text, labels and numbers."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

import polars as pl

from placekind.errors import PlacekindError
from placekind.tables.cells import to_json

_INVISIBLE = r"[\x00\u200b\u200e\u200f\ufeff]"
_ITEM = r"\s*(?:'([^']*)'|([^,]+))"
_ARRAY = r"array\((\[[^\[\]]*\]),\s+dtype=object\)"
LONGEST_LITERAL = 100_000
# A character of a script that puts no spaces between its words.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"


def clean_text(column: pl.Series) -> pl.Series:
    """Text with single spaces. An empty cell is "", and "NA" or "None" is text like any other."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise PlacekindError(
            f"The column {column.name!r} holds {column.dtype} values. It must hold plain text."
        )
    if column.dtype.is_float():  # pandas turns the code 12 into 12.0 once one row is empty.
        column = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = column.cast(pl.String).fill_null("")
    untidy = text.str.contains(rf"{_INVISIBLE}|\s\s|[^\S ]|^ | $").arg_true()
    if untidy.is_empty():
        return text
    tidied = text[untidy].str.replace_all(_INVISIBLE, "").str.replace_all(r"\s+", " ")
    return text.scatter(untidy, tidied.str.strip_chars())


def folded(texts: pl.Series) -> pl.Series:
    return texts.str.normalize("NFKC").str.to_lowercase()


def label_key(labels: pl.Series) -> pl.Series:
    """What two spellings of one label have in common."""
    return folded(labels).str.replace_all(" ", "", literal=True)


def clean_labels(column: pl.Series) -> pl.Series:
    """Labels that differ only in case or spaces get their commonest spelling. Empty is null."""
    labels = clean_text(column).alias("label")
    spellings = labels.value_counts().sort("count", "label", descending=True)
    spellings = spellings.with_columns(key=label_key(spellings["label"]))
    commonest = spellings.select(pl.col("label").first().over("key"))["label"]
    return labels.replace(spellings["label"], commonest).replace("", None)


def inner_value(column: pl.Series, *keys: str) -> pl.Series | None:
    """One of the `keys` of a nested column, which may have been saved as text, or else None."""
    if isinstance(column.dtype, pl.Struct):
        key = next((key for key in keys if key in column.struct.fields), None)
        return column.struct.field(key).alias(f"{column.name}.{key}") if key else None
    if column.dtype != pl.String or not column.str.starts_with("{").any():
        return None
    cells = [_parsed(cell) if cell and cell[0] == "{" else None for cell in column]
    objects = [cell if isinstance(cell, dict) else {} for cell in cells]
    key = next((key for key in keys if any(key in cell for cell in objects)), None)
    if key is None:
        return None
    # A cell of plain text among them, as where someone has corrected a row, stands for itself.
    values = [own.get(key) if own else cell for own, cell in zip(objects, column, strict=True)]
    texts = [v if v is None or isinstance(v, str) else to_json(v) for v in values]
    return pl.Series(f"{column.name}.{key}", texts, pl.String)


def listed(column: pl.Series) -> list[list[str]]:
    """Each row's strings, from a column of strings, of lists, or of lists saved as text."""
    if isinstance(column.dtype, pl.List | pl.Array):
        cells = column.to_list()
    else:
        texts = column if column.dtype == pl.String else clean_text(column)
        cells = [_as_list(text) for text in texts.fill_null("").str.strip_chars()]
    return [[str(value) for value in cell or [] if value is not None] for cell in cells]


def _as_list(text: str) -> list[Any]:
    if not (text.startswith("[") and text.endswith("]")):
        return [text]
    parsed = _parsed(re.sub(r"(?<=['\"])\s+(?=['\"])", ", ", text))  # NumPy writes no commas.
    # DuckDB quotes only the items that need it.
    return (
        parsed if isinstance(parsed, list) else [a or b for a, b in re.findall(_ITEM, text[1:-1])]
    )


def _parsed(text: str) -> Any:
    """JSON, or Python's own spelling, which pandas writes to CSV."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if len(text) < LONGEST_LITERAL:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(re.sub(_ARRAY, r"\1", text))
    return None


def clean_numbers(column: pl.Series) -> pl.Series:
    """Numbers, with a decimal point or comma. Anything else is null."""
    if column.dtype != pl.String and not column.dtype.is_numeric():
        column = clean_text(column)
    numbers = column.cast(pl.Float64, strict=False)
    untidy = (numbers.is_null() & column.is_not_null()).arg_true()
    text = (
        clean_text(column[untidy])
        .str.normalize("NFKC")
        .str.strip_chars("'°")
        .str.replace_many({",": ".", "−": "-"})
    )
    return numbers.scatter(untidy, text.cast(pl.Float64, strict=False)).fill_nan(None)
