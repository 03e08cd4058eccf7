"""Labels that come several to a row, or with levels: "Dining > Pizzeria", "美食;中餐厅"."""

import re

import polars as pl

from placekind.progress import log
from placekind.tables.values import clean_labels, clean_text, inner_value, listed

LEVEL_MARK = r"\s*[;；>]\s*"
# These are marks only in a code such as "amenity=cafe" or "food/bar", and not in "Bar / Pub".
CODE, CODE_MARK = r"[a-z_]+([=/,][a-z0-9_:]+)+", "[=/,]"


def _mark(label: str) -> str:
    return CODE_MARK if re.fullmatch(CODE, label) else LEVEL_MARK


def levels(label: str) -> list[str]:
    return re.split(_mark(label), label)


def plain_name(label: str) -> str:
    """As a text model would want it: "fast food", from "amenity=fast_food"."""
    return levels(label)[-1].replace("_", " ")


def read_labels(column: pl.Series, level: int | None = None) -> pl.Series:
    """Each row's first label, cut off after `level` levels. A shorter one stays whole."""
    path = inner_value(column, "hierarchy") if level else None  # Overture's taxonomy.
    if path is not None:
        steps = pl.Series(listed(path), dtype=pl.List(pl.String))
        return clean_labels(steps.list.head(level or 0).list.last())
    primary = inner_value(column, "primary", "main", "tag")  # Overture's, or Baidu's.
    column = column if primary is None else primary
    if isinstance(column.dtype, pl.List):
        column = column.list.first()
    texts = clean_text(column)
    distinct = texts.unique()
    firsts = [_first(cell) for cell in listed(distinct)]
    if level and any(firsts) and all(len(levels(label)) == 1 for label in firsts):
        log.warning(f"The labels in {column.name!r} have no levels, so they are used whole.")
    cut = pl.Series([_cut(label, level) for label in firsts], dtype=pl.String)
    return clean_labels(texts.replace(distinct, cut))


def _first(labels: list[str]) -> str:
    return labels[0].partition("|")[0].strip(" ;；") if labels else ""


def _cut(label: str, level: int | None) -> str:
    marks = list(re.finditer(_mark(label), label))
    return label[: marks[level - 1].start()] if level and level <= len(marks) else label
