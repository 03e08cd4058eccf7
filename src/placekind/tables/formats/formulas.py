"""Put ' before a CSV cell that a spreadsheet would work out or run, and take it off again.

After +, - or @, a spreadsheet runs only what reads as a formula. A negative number, a phone number
and a name such as "@Home Cafe(Mitte)" do not, and stay as they are.
"""

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

_SIGN = r"[-+@－＋＠][-+@(\s]*"
_OPERATOR = r"\s*[-+*/^&<>=,;:%)][-+*/^&<>=@(\s]*"
_CELL = r"\$?[A-Za-z]{1,3}\$?\d+"
# A call, a reference, a string or an array: what makes a formula do anything.
_ACTIVE = (
    rf"""[A-Za-z_][\w.]*\(|{_CELL}(?:{_OPERATOR}|\s*$)|\$?[A-Z]{{1,3}}:\$?[A-Z]{{1,3}}\b"""
    r"""|(?:'[^']*'|\w+)!\$?\w|["{\[]"""
)
_SUM = r"[\d.]+\s*[+*^&<>=]\s*[-+\d(]"
# These reach other programs or the network, so they are marked wherever they stand.
_REACHING_OUT = (
    r"\|[\s\S]*!"
    r"|(?i:HYPERLINK|WEBSERVICE|FILTERXML|IMPORT[A-Z]*|IMAGE|DDE|RTD|CALL|EXEC|REGISTER[.ID]*)\("
)
_AFTER_A_SIGN = rf"(?:[\w.]+{_OPERATOR})*(?:{_ACTIVE})|{_SUM}|[\s\S]*(?:{_REACHING_OUT})"
FORMULA = rf"'*\s*(?:[=＝]|{_SIGN}(?:{_AFTER_A_SIGN}))"


def escaped(cells: pl.Series) -> pl.Series:
    return cells.str.replace(f"^({FORMULA})", "'$1")


def unescaped(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pl.Series(cells).str.replace(f"^'({FORMULA})", "$1").to_arrow().cast(cells.type)
