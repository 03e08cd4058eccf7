"""Accuracy and the promise on real tables of businesses: python businesses.py FOLDER

Each table is given its list, and none, 400 or all of the labels of its `train` rows. The `test`
rows are scored. With `--tuning`, a fifth of the `train` rows is scored in their place.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import polars as pl

import placekind

# Each table's file, its column of labels, and its built-in list. The others bring their own.
TABLES = {
    "Santa Barbara": ("santa-barbara-overture", "category", "overture"),
    "Central America": ("central-america-overture", "category", "overture"),
    "Trieste": ("trieste-foursquare", "category", "foursquare"),
    "Seattle, sectors": ("seattle-naics", "sector", None),
    "Melbourne": ("melbourne-anzsic", "category", None),
    "Daejeon": ("daejeon-register", "category", None),
    "Torreón": ("torreon-denue", "category", None),
    "UK food": ("uk-food-premises", "category", None),
    "Toronto": ("toronto-cards", "category", None),
    "Seattle, six digits": ("seattle-naics", "category", None),
}
NINE = list(TABLES)[:9]


def read(folder: Path, title: str, tuning: bool) -> tuple[pl.DataFrame, str | list[str]]:
    """Give a table with a `category` and `is_scored`, and its list."""
    file, column, builtin = TABLES[title]
    table = pl.read_parquet(folder / f"{file}.parquet").with_columns(category=column)
    listed = builtin or table["category"].unique().sort().to_list()
    is_scored = pl.col("split") == "test"
    if tuning:
        table, is_scored = table.filter(~is_scored), pl.col("name").hash(0) % 5 == 0
    return table.select(pl.col("^(name|lon|lat|category)$"), is_scored=is_scored), listed


def measure(table: pl.DataFrame, listed: str | list[str], labels: str) -> list[float]:
    """Give the accuracy, the expected accuracy, the unflagged share, its accuracy and its rows."""
    pool = np.random.default_rng(0).permutation((~table["is_scored"]).arg_true().to_numpy())
    shown = pool if labels == "all" else pool[: int(labels)]
    given = table.drop("is_scored").with_columns(
        category=pl.when(pl.int_range(pl.len()).is_in(shown)).then("category")
    )
    answers = placekind.PlaceClassifier(categories=listed).fit_annotate(given)
    answers = answers.with_columns(is_right=pl.col("predicted_category") == table["category"])
    answers = answers.filter(table["is_scored"])
    accepted = answers.filter(~pl.col("needs_review"))
    shares = (
        answers["is_right"].mean(),
        answers["confidence"].mean(),
        len(accepted) / len(answers),
        accepted["is_right"].mean() if len(accepted) else np.nan,
    )
    return [*(100 * share for share in shares), len(accepted)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--labels", nargs="+", default=["0", "400", "all"])
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--tuning", action="store_true")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| Table | Labels | Right | Expected | Unflagged | Of those, right | Their number |")
    for labels in arguments.labels:
        accuracies = []
        for title in arguments.tables:
            *shares, count = measure(*read(arguments.folder, title, arguments.tuning), labels)
            print(
                f"| {title} | {labels} |", *(f"{s:.1f} |" for s in shares), f"{count} |", flush=True
            )
            if title in NINE:
                accuracies.append(shares[0])
        print(f"| Mean of {len(accuracies)} | {labels} | {np.mean(accuracies):.1f} |")


if __name__ == "__main__":
    main()
