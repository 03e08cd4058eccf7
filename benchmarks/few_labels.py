"""Accuracy on `test` with none, some and all of each city's training labels.

The files have the columns name, lon, lat, category and split. The other rows stay in the table
without their labels, as they would for a user.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from measure import print_table

import placekind

# Each line's number of labels, and whether the city's list of categories is given.
LINES = {
    "No labels, no list": (0, False),
    "No labels": (0, True),
    "200": (200, True),
    "1,000": (1_000, True),
    "All": (10**9, False),
}


def accuracy(
    rows: pl.DataFrame, count: int, is_listed: bool, arguments: argparse.Namespace
) -> float:
    rows = rows.sample(fraction=1, shuffle=True, seed=0)
    truth, is_test = rows["category"], rows["split"] == "test"
    is_shown = ~is_test & ((~is_test).cum_sum() <= count)
    table = rows.drop("split").with_columns(category=pl.when(is_shown).then("category"))
    listed = truth.unique().sort().to_list() if is_listed else None
    model = placekind.PlaceClassifier(arguments.method, categories=listed, world=arguments.world)
    predicted = model.fit_annotate(table, {"extra": arguments.extra})["predicted_category"]
    if not (count or is_listed):  # The cities' labels are the values of tags.
        predicted = predicted.str.replace(".*=", "")
    return 100 * (predicted == truth).filter(is_test).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cities", type=Path, nargs="+")
    parser.add_argument("--method", default="fast")
    parser.add_argument("--world", type=Path)
    parser.add_argument("--extra", default="", help="other columns to learn from")
    parser.add_argument("--lines", nargs="+", default=list(LINES), choices=LINES)
    arguments = parser.parse_args()
    figures = {
        path.stem: [accuracy(pl.read_parquet(path), *LINES[n], arguments) for n in arguments.lines]
        for path in arguments.cities
    }
    figures["Mean"] = np.mean(list(figures.values()), axis=0)
    columns = {
        city: {line: f"{value:.1f}" for line, value in zip(arguments.lines, own, strict=True)}
        for city, own in figures.items()
    }
    print_table("Accuracy by labels, %", columns)


if __name__ == "__main__":
    main()
