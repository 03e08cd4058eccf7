"""A simulation of learning from a language model, on tables of name, category, lon and lat.

No language model is asked. Each teacher is a function that knows the true labels, and spoils them
in its own way. The tables' labels are hidden, and their list of categories is given.
"""

import argparse
import logging
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from measure import print_table

import placekind

RIGHT = 0.7
MIN_ROWS = 200  # With fewer rows left that were not asked about, they get no figure.


def noisy(rows: pl.DataFrame, rng: np.random.Generator, right: float = RIGHT) -> pl.Series:
    """Is right for 70% of the names, and otherwise guesses by the labels' shares."""
    guesses = rows["category"].gather(rng.integers(len(rows), size=len(rows)))
    return rows["category"].zip_with(pl.Series(rng.random(len(rows)) < right), guesses)


def biased(rows: pl.DataFrame, rng: np.random.Generator) -> pl.Series:
    """Always takes certain categories, which hold about 30% of the rows, for certain others."""
    counts = rows["category"].value_counts().sort("category")
    wrong, spoiled = {}, 0
    for name, count in counts[rng.permutation(len(counts))].rows():
        if spoiled + count <= (1 - RIGHT) * len(rows):
            others = rows["category"].filter(rows["category"] != name)
            wrong[name], spoiled = others[int(rng.integers(len(others)))], spoiled + count
    return rows["category"].replace(wrong)


def guessing(rows: pl.DataFrame, rng: np.random.Generator) -> pl.Series:
    return noisy(rows, rng, right=0)


TEACHERS = {teacher.__name__: teacher for teacher in (noisy, biased, guessing)}


def annotate(rows: pl.DataFrame, categories: list[str], labels: int, **options) -> pl.DataFrame:
    """Annotate the rows after the first `labels`, and say which predictions are right."""
    table = rows.with_columns(category=pl.when(pl.int_range(pl.len()) < labels).then("category"))
    found = placekind.PlaceClassifier(categories=categories, **options).fit_annotate(table)
    return found.with_columns(right=found["predicted_category"] == rows["category"])


def figures(rows, categories, teacher, budget, labels, plain, with_true) -> dict[str, float]:
    said = TEACHERS[teacher](rows, np.random.default_rng(0))
    answers, asked = dict(zip(rows["name"].reverse(), said.reverse(), strict=True)), []

    def llm(batch, _):
        asked.extend(row["name"].lower() for row in batch)
        return [answers[row["name"]] for row in batch]

    found = annotate(rows, categories, labels, llm=llm, llm_budget=budget)
    # Both ways are scored on the rows that neither was told about.
    is_new = ~rows["name"].str.to_lowercase().is_in(asked) & with_true["right"].is_not_null()
    accepted = found["right"].filter(~found["needs_review"]).drop_nulls()
    is_new = is_new if is_new.sum() >= MIN_ROWS else is_new & False
    return {
        "Rows asked": len(asked),
        "All rows, no teacher": 100 * plain["right"].mean(),
        "All rows": 100 * found["right"].mean(),
        "Expected": 100 * found["confidence"].mean(),
        "Rows not asked": 100 * (found["right"].filter(is_new).mean() or np.nan),
        "The same, true labels": 100 * (with_true["right"].filter(is_new).mean() or np.nan),
        "Unflagged, no teacher": 100 * (~plain["needs_review"][labels:]).mean(),
        "Unflagged": 100 * len(accepted) / found["right"].count(),
        "Unflagged and right": 100 * accepted.sum() / found["right"].count(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--rows", type=int, default=4_000, help="the most rows of a table to use")
    parser.add_argument("--budgets", type=int, nargs="+", default=[100, 300, 1_000, 3_000])
    parser.add_argument("--teachers", nargs="+", choices=TEACHERS, default=list(TEACHERS))
    parser.add_argument("--labels", type=int, default=0, help="how many the user has")
    parser.add_argument("--train-only", action="store_true", help="leave out `test`, for tuning")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    runs = defaultdict(dict)
    for path in arguments.tables:
        table = pl.read_parquet(path)
        table = table.filter(split="train") if arguments.train_only else table
        rows = placekind.read_places(table).select("name", "lon", "lat", "category")
        categories = rows["category"].unique().sort().to_list()
        rows = rows.sample(fraction=1, shuffle=True, seed=0).head(arguments.rows)
        plain = annotate(rows, categories, arguments.labels)
        for budget in arguments.budgets:
            with_true = annotate(rows, categories, arguments.labels + budget)
            for teacher in arguments.teachers:
                run = figures(rows, categories, teacher, budget, arguments.labels, plain, with_true)
                runs[f"{teacher}, {budget:,}"][path.stem] = run
    for title, by_table in runs.items():
        by_table["Mean"] = (
            pl.DataFrame(list(by_table.values())).fill_nan(None).mean().row(0, named=True)
        )
        for run in by_table.values():
            run["Right, of unflagged"] = (
                100 * run.pop("Unflagged and right") / (run["Unflagged"] or np.nan)
            )
        print_table(
            title, {t: {k: f"{v:.1f}" for k, v in run.items()} for t, run in by_table.items()}
        )


if __name__ == "__main__":
    main()
