"""A table's labels, and how they stand to a model's categories."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from placekind.arrays import Ints
from placekind.errors import PlacekindError, TooFewLabelsError, some
from placekind.progress import log
from placekind.tables.categories import MAX_CATEGORIES, Taxonomy, read_categories
from placekind.tables.labels import read_labels
from placekind.tables.reviewed import earlier_categories
from placekind.tables.rows import paths_in
from placekind.tables.values import label_key

# A model learned its categories from other labels, and may lack rare ones. If it lacks more than
# this share of a table's labels, they are from another list.
MAX_NEW_LABELS = 0.25

Synonyms = Callable[[list[str]], list[tuple[str, str]]]  # Labels, each with a category like it.


def label_numbers(labels: pl.Series, categories: list[str]) -> Ints:
    """Give each label's place among the categories, or -1."""
    if not labels.count():
        return np.full(len(labels), -1)
    keys = label_key(pl.Series(categories, dtype=pl.String))
    numbers = label_key(labels).replace_strict(keys, range(len(keys)), default=-1)
    return numbers.fill_null(-1).cast(pl.Int64).to_numpy()


def unaliased(labels: pl.Series, aliases: Mapping[str, str]) -> pl.Series:
    return label_key(labels).replace_strict(aliases, default=labels) if aliases else labels


def labels_in(rows: pl.DataFrame) -> list[str]:
    return rows["category"].drop_nulls().unique().sort().to_list()


def learnable(categories: list[str]) -> list[str]:
    """Give the categories back, unless there are too few or too many to learn."""
    if len(categories) < 2:
        found = f"only {categories[0]!r}" if categories else "no labelled row"
        raise TooFewLabelsError(
            f"Learning needs rows of at least two categories, and the table has {found}. "
            "Label more rows, list the categories with --categories, or ignore the labels with "
            "--category-column none."
        )
    if len(categories) > MAX_CATEGORIES:
        raise PlacekindError(
            f"The table has {len(categories):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}. Check that --category-column is the right column."
        )
    return categories


def with_builtin(rows: pl.DataFrame, builtin: Taxonomy) -> Taxonomy:
    """Give a built-in list, with any labels of the table that it lacks."""
    paths = dict(builtin.table["category", "path"].rows()) | paths_in(rows)
    return Taxonomy.of(read_categories([*builtin.categories, *labels_in(rows)]), paths)


def earlier_list(rows: pl.DataFrame, level: int | None) -> list[str]:
    """Give the categories of a table's earlier predictions, if they are more than its labels."""
    suggested = pl.Series(earlier_categories(rows), dtype=pl.String)
    earlier = read_labels(suggested, level).unique().sort().to_list()
    if len(earlier) <= max(len(labels_in(rows)), 1):
        return []
    log.info("Keeping the categories of the table's earlier predictions.")
    return earlier


def refuse_unlisted(unlisted: pl.Series, kind: str) -> None:
    """Refuse labels that are off the list, beside which blanks would be filled from another."""
    if len(unlisted):
        names = unlisted.value_counts(sort=True)[:, 0]
        tool = "`placekind places convert`" if kind == "places" else "find and replace"
        raise PlacekindError(
            f"{len(unlisted):,} rows have labels that are not on the list of categories: "
            f"{some(names)}. Convert them with {tool} first, add them to the list, or ignore "
            "all labels with --category-column none."
        )


def broader(taxonomy: Taxonomy, level: int) -> tuple[Taxonomy, Ints]:
    """Cut a taxonomy off at a level, and give each old category's number in the new one."""
    names, broad = pl.Series(taxonomy.categories), Taxonomy.read(taxonomy.saved(), level)
    cut = unaliased(names, broad.merged) if broad.merged else read_labels(names, level)
    parents = dict(zip(names, cut, strict=True))
    aliases = {alias: parents[name] for alias, name in taxonomy.merged.items()}
    return replace(broad, merged={**aliases, **broad.merged}), label_numbers(cut, broad.categories)


def agreement(
    labels: pl.Series, predicted: Ints, categories: list[str], synonyms: Synonyms
) -> pl.DataFrame:
    """Compare predictions with the rows' labels, in the columns that a `Summary` counts."""
    numbers, is_synonym = label_numbers(labels, categories), np.zeros(len(labels), bool)
    unknown = labels.set(pl.Series(numbers >= 0), None)
    if unknown.count() > MAX_NEW_LABELS * labels.count():
        pairs = unknown + "\n" + pl.Series(categories)[predicted]
        alike = [
            "\n".join(pair) for pair in synonyms(unknown.drop_nulls().unique().sort().to_list())
        ]
        is_synonym = pairs.is_in(alike).fill_null(False).to_numpy()
    notes = {"filled": labels.is_null(), "agreeing": (numbers == predicted) | is_synonym}
    return pl.DataFrame(notes | {"by_meaning": is_synonym, "unknown_labels": unknown})
