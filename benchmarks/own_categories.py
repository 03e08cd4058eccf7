"""Accuracy with no labels in a list of one's own: python own_categories.py CITY... --lists LIST...

A city's labels are OpenStreetMap's values. A list is a table of `category` and its answer key, as
`tags` or `osm_value`. Only the places whose value is in the key are scored.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import polars as pl

import placekind


def measure(city: pl.DataFrame, key: pl.DataFrame) -> list[float]:
    names = key["category"].unique(maintain_order=True).to_list()
    pairs = key.with_columns(pl.col("tags").str.split(" ")).explode("tags").drop_nulls()
    truth = city["category"].replace_strict(pairs["tags"], pairs["category"], default=None)
    places = city.drop("category", "split", strict=False)
    named, keyed = (placekind.PlaceClassifier(categories=c).annotate(places) for c in (names, key))
    converted = placekind.convert(city, names).table
    right = [out["predicted_category"] == truth for out in (named, keyed, converted)]
    accepted = ~named["needs_review"] & truth.is_not_null()
    shares = [*right, accepted.filter(truth.is_not_null()), right[0].filter(accepted)]
    return [100 * (own.mean() or 0) for own in shares]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cities", nargs="+", type=Path)
    parser.add_argument("--lists", nargs="+", type=Path, required=True)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| List | Names alone | With the key | `convert` | Unflagged | Of those, right |")
    rows = []
    for path in arguments.lists:
        key = pl.read_csv(path).rename({"osm_value": "tags"}, strict=False)
        rows.append(np.mean([measure(pl.read_parquet(c), key) for c in arguments.cities], axis=0))
        print(f"| {path.stem} |", *(f"{own:.1f} |" for own in rows[-1]), flush=True)
    print("| Mean |", *(f"{own:.1f} |" for own in np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
