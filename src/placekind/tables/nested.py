"""Reach into nested values: structs, maps and lists, also where they were saved as text."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import polars as pl

from placekind.tables.cells import text_series, to_json
from placekind.tables.values import clean_text, rows_matching

# How an object, a list of objects and PostgreSQL's hstore begin.
OBJECT = r"""^\s*(?:\{|\[(?:\s*"(?:[^"\\]|\\.)*",)*\s*\{|\[\('|"[^"]*"=>)"""
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_KEY = re.compile(rf"({_QUOTED})\s*(?::|=>?)\s*|([^\s,=\[\]{{}}]+)=")
_STRING = re.compile(rf"(?:{_QUOTED})(?=\s*[,\]}})'\"])")
# DuckDB quotes few strings, so a value in an object goes on up to the next key.
_BARE_VALUE = re.compile(rf"[^{{}}]*?(?=, (?:{_QUOTED})[:=]|, [^\s,=]+=|\}})")
_BARE_ITEM = re.compile(r"[^,\[\]{}]*")
_GAP, _ARRAY_END = re.compile(r"\s*,?\s*"), re.compile(r"(?:,\s+dtype=\w+)?\)")


def parsed(text: str) -> Any:
    """Parse a value as JSON, pandas, NumPy, DuckDB or PostgreSQL writes it, or keep the text."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError, IndexError, RecursionError):
        whole = f"{{{text}}}" if text.startswith('"') else text
        value, end = _parse(whole, 0)
        if end == len(whole):
            return value
    return text


def _parse(text: str, at: int, bare: re.Pattern[str] = _BARE_ITEM) -> tuple[Any, int]:
    """Parse the value that starts `at`, and say where it ends. `bare` matches an unquoted one."""
    if text.startswith("array([", at):
        value, at = _parse(text, at + len("array("))
        return value, _match(_ARRAY_END, text, at).end()
    if text[at] not in "[{" and not text.startswith("('", at):
        found = _STRING.match(text, at) or _match(bare, text, at)
        word = found[0].strip()
        value = _unquoted(word) if found.re is _STRING else word
        return None if word in ("NULL", "None", "null") else value, found.end()
    closing, items, pairs = {"[": "]", "{": "}", "(": ")"}[text[at]], [], {}
    at = _match(_GAP, text, at + 1).end()
    while text[at] != closing:
        if key := closing == "}" and _KEY.match(text, at):
            name = key[2] or _unquoted(key[1])
            pairs[name], end = _parse(text, key.end(), _BARE_VALUE)
        else:
            item, end = _parse(text, at)
            items.append(item)
        if at == (at := _match(_GAP, text, end).end()):
            raise ValueError("not a value")
    if items and all(isinstance(item, tuple) for item in items):  # pandas writes a map as pairs.
        return dict(items), at + 1
    return tuple(items) if closing == ")" else pairs or items, at + 1


def _match(pattern: re.Pattern[str], text: str, at: int) -> re.Match[str]:
    if found := pattern.match(text, at):
        return found
    raise ValueError("not a value")


def _unquoted(text: str) -> str:
    return str(ast.literal_eval(text.replace("\n", r"\n"))) if "\\" in text else text[1:-1]


def cells_of(column: pl.Series) -> list[Any]:
    """List a column's cells as Python's values, with each object parsed."""
    cells = column.to_list()
    for row in rows_matching(column, OBJECT):
        cells[row] = parsed(cells[row].strip())
    return cells


def may_hold_objects(column: pl.Series) -> bool:
    is_nested = column.dtype.is_nested() and column.dtype != pl.List(pl.String)
    return is_nested or bool(rows_matching(column, OBJECT))


class InnerColumns:
    """The inner columns of a column of objects, or of lists of objects. Any other has no `keys`."""

    def __init__(self, column: pl.Series) -> None:
        self._column, self._cells = column, list[Any]()
        self.keys: list[str] = []
        self.are_most = False  # Whether most of the filled cells are objects.
        if isinstance(column.dtype, pl.Struct):
            self.keys, self.are_most = column.struct.fields, True
        elif may_hold_objects(column):
            self._cells = cells_of(column)
            objects = [[*_objects(cell)] for cell in self._cells if cell]
            self.keys = [*{key: None for row in objects for found in row for key in found}]
            self.are_most = 2 * sum(map(bool, objects)) > len(objects)

    def get(self, *keys: str) -> pl.Series | None:
        """Give the column of the first key that is there. A flag ("primary": true) comes last."""
        present = [key for key in keys if key in self.keys]
        return self[min(present, key=self._is_flag)] if present else None

    def __getitem__(self, key: str) -> pl.Series:
        name = f"{self._column.name}.{key}"
        if not self._cells:
            return self._column.struct.field(key).alias(name)
        values = (_picked(cell, key) for cell in self._cells)
        return text_series([v if isinstance(v, str | None) else to_json(v) for v in values], name)

    def _is_flag(self, key: str) -> bool:
        cells = islice(filter(None, self._cells or self._column.head(100)), 100)
        values = {str(found.get(key)).lower() for cell in cells for found in _objects(cell)}
        return values - {"none", "false"} == {"true"}


def leaves(column: pl.Series, depth: int = 3) -> Iterator[pl.Series]:
    """Yield the innermost columns of a column, down to a `depth`, each under its path."""
    inner = InnerColumns(column)
    if not (inner.keys and depth):
        yield column
    for key in inner.keys if depth else ():
        yield from leaves(inner[key], depth - 1)


def _objects(cell: Any) -> Iterator[dict[str, Any]]:
    return (item for item in (cell if isinstance(cell, list) else [cell]) if isinstance(item, dict))


def _picked(cell: Any, key: str) -> Any:
    """Take a key's value. Plain text among objects, as in a corrected row, stands for itself."""
    if isinstance(cell, list):
        return [_picked(item, key) for item in cell]
    return cell.get(key) if isinstance(cell, dict) else cell


def listed(column: pl.Series) -> list[list[str]]:
    """List each row's strings, from a column of strings, of lists, or of lists saved as text."""
    if isinstance(column.dtype, pl.List | pl.Array):
        cells = column.to_list()
    else:
        texts = (column if column.dtype == pl.String else clean_text(column)).str.strip_chars()
        cells = [parsed(text) if text and text[0] in "[{" else text for text in texts]
    return [list(_strings(cell)) for cell in cells]


def _strings(cell: Any) -> Iterator[str]:
    if isinstance(cell, list):
        yield from (string for item in cell for string in _strings(item))
    elif cell not in (None, "", {}):
        yield to_json(cell) if isinstance(cell, dict) else str(cell)
