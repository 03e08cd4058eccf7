"""Labels that come several to a row, or with levels: "Dining > Pizzeria", "美食;中餐厅"."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

import polars as pl

from placekind.errors import PlacekindError
from placekind.progress import log
from placekind.tables.columns import NO_COLUMN, Columns, find_columns, innermost
from placekind.tables.frames import Table
from placekind.tables.nested import InnerColumns, listed
from placekind.tables.reviewed import is_decided
from placekind.tables.tags import categories_of, tags_of
from placekind.tables.values import clean_text, label_key, rows_matching

PATH_MARK = " > "
LEVEL_MARK = r"\s*[;；>]\s*"
# These are marks only in a code such as "amenity=cafe" or "food/bar", and not in "Bar / Pub".
CODE, CODE_MARK = r"[a-z_]+([=/,][a-z0-9_:]+)+", "[=/,]"
# Cells that are not split into several labels: codes, paths, and those that are lists already.
STRUCTURED = rf"^{CODE}$|[>|]|^\s*[\[{{]"
# A cell such as "Beer, Wine, and Liquor Stores" is no sign that a column holds lists.
PHRASE = r", (and|or|&) |\([^)]*,"
# What R, databases and spreadsheets write for no value. The errors' names are translated.
MISSING = r"^(NA|<NA>|NaN|NULL|\\N|Err:\d+|#(N/[ADB]|NV|Н/Д|¡?¿?\p{Lu}[\p{Lu}\d/_.]*[!?]))$"
# What exports keep in a column such as "type": the kind of record, not of place.
KINDS_OF_RECORD = (
    "node way relation multipolygon site area feature place point linestring polygon "
    "image video photo sidecar carousel carouselalbum album reel clips story gif text link "
    "graphimage graphvideo graphsidecar post status tweet retweet reply quote comment message "
    "checkin"
)
MIN_IDS, MAX_EXAMPLES = 20, 200


def _mark(label: str) -> str:
    return CODE_MARK if re.fullmatch(CODE, label) else LEVEL_MARK


def levels(label: str) -> list[str]:
    return re.split(_mark(label), label)


def ancestors(label: str, path: list[str]) -> list[str]:
    """List a label's broader categories, as `level` would spell them. A tag's key is not one."""
    if path != levels(label):
        return path[:-1]
    is_tag = re.fullmatch(CODE, label) and "=" in label
    return [] if is_tag else [_cut(label, level) for level in range(1, len(path))]


def label_paths(column: pl.Series, level: int | None) -> pl.Series | None:
    """Read the levels that Overture's taxonomy gives beside each label."""
    if (paths := InnerColumns(column).get("hierarchy")) is None:
        return None
    return pl.Series([PATH_MARK.join(steps[:level]) for steps in listed(paths)], dtype=pl.String)


def plain_name(label: str) -> str:
    """Spell a label for a text model: "amenity=fast_food" becomes "fast food"."""
    return levels(label)[-1].replace("_", " ")


def read_labels(column: pl.Series, level: int | None = None) -> pl.Series:
    """Read each row's first label, cut off after `level` levels. A shorter one stays whole.

    Labels that differ only in case or spaces get their commonest spelling. An empty one is null.
    """
    if level and (paths := label_paths(column, level)) is not None:
        return read_labels(paths.str.split(PATH_MARK).list.last().alias(column.name))
    inner = innermost(column, "category")
    cells = inner.list.first() if inner.dtype == pl.List else inner
    cells = cells if cells.dtype == pl.String else clean_text(cells)
    distinct = cells.alias("cell").value_counts()
    firsts = [_first(cell) for cell in listed(clean_text(distinct["cell"]))]
    if level and any(firsts) and all(len(levels(label)) == 1 for label in firsts):
        log.warning(f"The labels in {inner.name!r} have no levels, so they are used whole.")
    labels = clean_text(pl.Series("label", [_cut(label, level) for label in firsts], pl.String))
    distinct = distinct.with_columns(labels, key=label_key(labels))
    distinct = distinct.sort(pl.sum("count").over("label"), "label", descending=True)
    distinct = distinct.with_columns(pl.first("label").over("key").replace("", None))
    changed = distinct.filter(pl.col("cell").ne_missing(pl.col("label")))
    return (cells.replace(*changed["cell", "label"]) if len(changed) else cells).alias(column.name)


def split_lists(column: pl.Series, categories: Collection[str] = ()) -> pl.Series:
    """Put | between the labels in a column of cells such as "Bakeries, Food" or "Bar;Cafe".

    A comma may also be part of one label, and a semicolon may divide its levels. So the later parts
    must come first in other cells, or most cells must have commas under a header in the plural.
    """
    cells = column.unique().drop_nulls() if column.dtype == pl.String else column
    if not rows_matching(cells, "[,;]"):
        return column
    plain = cells.filter(~cells.str.contains(STRUCTURED) & ~cells.is_in(["", *categories]))
    mark = ";" if plain.str.contains(";").sum() > plain.str.contains(",").sum() else ","
    split = plain.str.replace_all(rf"\s*{mark}\s*", "|")
    lists = split.filter((split != plain) & ~plain.str.contains(PHRASE)).str.split("|").to_list()
    firsts = set(split.str.split("|").list.first())
    reordered = sum(not firsts.isdisjoint({*later} - {first}) for first, *later in lists)
    is_plural = mark == "," and re.search("(?i)(categories|types|labels|keywords)$", column.name)
    if reordered > max(1, len(cells) / 5) or (is_plural and 2 * len(lists) > (cells != "").sum()):
        return column.replace(plain, split)
    return column


def _first(labels: list[str]) -> str:
    return labels[0].partition("|")[0].strip(" ;；") if labels else ""


def _cut(label: str, level: int | None) -> str:
    marks = list(re.finditer(_mark(label), label))
    return label[: marks[level - 1].start()] if level and level <= len(marks) else label


def are_kinds_of_record(labels: pl.Series) -> bool:
    counts = labels.drop_nulls().alias("label").value_counts()
    words = label_key(counts["label"]).str.replace_all("_", "")
    records = counts["count"].filter(words.is_in(KINDS_OF_RECORD.split())).sum()
    return bool(records > 0.9 * labels.count())


def _check_kinds(labels: pl.Series, is_chosen: bool, categories: Collection[str]) -> None:
    """Refuse a column that cannot hold kinds of place. The listed `categories` are such kinds."""
    count, distinct = labels.count(), labels.unique(maintain_order=True).drop_nulls()
    if not set(label_key(distinct)).isdisjoint(
        label_key(pl.Series([*categories], dtype=pl.String))
    ):
        return
    # One example for each category is a fair start, as long as other rows wait to be filled.
    could_be_ids = count > MAX_EXAMPLES or count >= max(MIN_IDS, 0.95 * len(labels))
    if could_be_ids and len(distinct) > 0.9 * count:
        cause = f"{len(distinct):,} different values in {count:,} rows, as ids or names would"
    elif not is_chosen and are_kinds_of_record(labels):
        cause = f"values such as {', '.join(map(repr, distinct[:3]))}, which are not kinds of place"
    else:
        return
    raise PlacekindError(
        f"The column {labels.name!r} has {cause}. Name the column of labels with "
        f"--category-column, or use --category-column {NO_COLUMN} if there is none."
    )


def label_columns(
    table: Table,
    found: Mapping[str, pl.Series],
    chosen: Columns,
    level: int | None,
    categories: Collection[str],
    check: bool,
) -> dict[str, pl.Series]:
    """Clean the `category` and `split` columns, where the table has them."""
    cleaned = {"split": clean_text(found["split"]).str.to_lowercase()} if "split" in found else {}
    if "category" not in found:
        return cleaned
    labels = read_labels(found["category"], level)
    distinct = labels.unique()
    if marks := sorted({*distinct.filter(distinct.str.contains(MISSING))} - {*categories}):
        # What a reviewer typed is a label, even "NA".
        is_missing = labels.is_in(marks).fill_null(False) & ~is_decided(table)
        if count := is_missing.sum():
            log.info(
                f"{count:,} cells of {labels.name!r} say {', '.join(marks)}, which is no label."
            )
        labels = labels.set(is_missing, None)
    if check:
        _check_kinds(labels, "category" in chosen, categories)
    return {"category": labels} | cleaned


def other_labels(table: Table, chosen: Columns, level: int | None) -> pl.Series:
    """List all the labels of each row that has several, in its cell or in its tags."""
    found: list[list[str]] = [[]] * len(table)
    with suppress(PlacekindError, KeyError):
        column = split_lists(find_columns(table, ["category"], chosen)["category"])
        found = [[*_each_label(cells)] for cells in listed(innermost(column, "category"))]
    for row, tags in enumerate([] if "category" in chosen else tags_of(table)):
        if len(tagged := [*categories_of(tags)]) > 1:
            found[row] = tagged
    several = [[_cut(label, level) for label in row] if len(row) > 1 else [] for row in found]
    return pl.Series(several, dtype=pl.List(pl.String))


def _each_label(cells: list[str]) -> Iterator[str]:
    """Yield the labels in a row's cells. "Bar|Cafe" is two, and so is "shop=books;music"."""
    for label in (part.strip() for cell in cells for part in cell.split("|")):
        key, _, values = label.partition("=")
        is_tag = re.fullmatch(r"[a-z_]+=[a-z_;]+", label)
        yield from (f"{key}={value}" for value in values.split(";")) if is_tag else [label]
