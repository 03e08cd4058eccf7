"""Whether `needs_review` and `count` keep their promises: python confidence.py CITY...

A city is a Parquet file with a `category`. Each is also annotated by the model of the next, so give
them in an order in which neighbours are from different countries.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import polars as pl

import placekind

COUNTED, COMMONEST = 400, 25
LABELLED = {
    "Chains only": pl.len().over("name") >= 5,
    "Chains and 300": (pl.len().over("name") >= 5) | (pl.int_range(pl.len()) < 300),
    "One area only": pl.col("lon") < pl.col("lon").median(),
    "150 labels": pl.int_range(pl.len()) < 150,
    "No labels": pl.lit(False),
    "All labels": pl.col("split") == "train",
}


def read(path: Path) -> pl.DataFrame:
    city = pl.read_parquet(path).select("name", "lon", "lat", "category", "split")
    return city.sample(fraction=1, shuffle=True, seed=0)


def hidden(city: pl.DataFrame, is_labelled: pl.Expr) -> pl.DataFrame:
    return city.drop("split").with_columns(
        category=city.select(pl.when(is_labelled).then("category"))[:, 0]
    )


def figures(annotated: pl.DataFrame, truth: pl.Series) -> list[float]:
    rows = annotated.with_columns(right=annotated["predicted_category"] == truth).drop_nulls(
        "right"
    )
    accepted = rows.filter(~pl.col("needs_review"))
    means = (part[name].mean() for part in (accepted, rows) for name in ("right", "confidence"))
    return [100 * (own or 0) for own in (len(accepted) / len(rows), *means)]


def counting(city: pl.DataFrame, world: Path | None, seed: int) -> list[float]:
    """The share of intervals that hold the truth, and the error beside that of the labels alone."""
    city = city.sample(fraction=1, shuffle=True, seed=seed)
    truth = city["category"].value_counts(sort=True, name="truth").head(COMMONEST)
    table = hidden(city, pl.int_range(pl.len()) < COUNTED)
    found = truth.join(placekind.PlaceClassifier(world=world).count(table), "category", "left")
    found = found.join(table["category"].value_counts(), "category", "left").fill_null(0)
    alone = found["count"] * len(city) / COUNTED
    errors = [(own - found["truth"]).abs().sum() for own in (found["estimate"], alone)]
    return [found["truth"].is_between(found["low"], found["high"]).mean(), *errors]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cities", nargs="+", type=Path)
    parser.add_argument("--world", type=Path)
    parser.add_argument("--cases", default=",".join([*LABELLED, "Another country", "Counts"]))
    parser.add_argument("--draws", type=int, default=3, help="Of the labels to count with.")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    cities, world = {path.stem: read(path) for path in arguments.cities}, arguments.world
    cases = arguments.cases.split(",")
    print("| Labels | City | Unflagged | Of those, right | Expected | All, right | Expected |")
    for case in [own for own in cases if own != "Counts"]:
        results = {}
        for (name, city), other in zip(cities.items(), np.roll([*cities], -1), strict=True):
            if case == "Another country":
                if city["category"].is_in(cities[other]["category"].implode()).mean() < 0.3:
                    continue  # Another taxonomy.
                model = placekind.PlaceClassifier(world=world).fit(cities[other].drop("split"))
                annotated = model.annotate(city.drop("category"))
            else:
                listed = city["category"].unique().sort() if case == "No labels" else None
                model = placekind.PlaceClassifier(world=world, categories=listed)
                annotated = model.fit_annotate(hidden(city, LABELLED[case]))
            results[name] = figures(annotated, city["category"])
            print(f"| {case} | {name} |", *(f"{own:.1f} |" for own in results[name]), flush=True)
        mean = np.mean([*results.values()], axis=0)
        print(f"| {case} | **Mean** |", *(f"{own:.1f} |" for own in mean), flush=True)
    if "Counts" in cases:
        results = {}
        print("\n| Counts | Intervals that hold the truth | Error, beside the labels alone |")
        for name, city in cities.items():
            runs = [counting(city, world, seed) for seed in range(arguments.draws)]
            held, error, alone = np.mean(runs, axis=0)
            results[name] = [100 * held, error / alone]
            print(f"| {name} | {results[name][0]:.1f} | {results[name][1]:.2f} |", flush=True)
        print("| **Mean** | {:.1f} | {:.2f} |".format(*np.mean([*results.values()], axis=0)))


if __name__ == "__main__":
    main()
