"""Accuracy on `test` with none, some and all of a city's training labels.

The folder holds Parquet files with the columns name, lon, lat, category and split.
"""

import argparse
from pathlib import Path

import polars as pl
from measure import print_table
from peers import Svm, texts_and_labels, tune

import placekind

COUNTS = (0, 200, 1_000)


def curve(rows: pl.DataFrame) -> dict[str, dict[str, str]]:
    tested, categories = rows.filter(split="test"), rows["category"].unique().sort().to_list()
    training = rows.filter(pl.col("split") != "test").sample(fraction=1, shuffle=True, seed=0)
    figures = {}
    for count in (*COUNTS, len(training)):
        table = training.with_columns(
            category=pl.when(pl.int_range(pl.len()) < count).then("category")
        )
        models = {"`fast --categories`": placekind.PlaceClassifier(categories=categories)}
        predictions = {}
        if 0 < count < len(training):  # With all of them, benchmarks/places.py has these.
            labelled = training[:count]
            svm = Svm(*texts_and_labels(labelled), **tune(Svm, labelled))
            predictions[Svm.name] = svm.predict(tested["name"].to_list())
            models |= {
                f"`{m}`": placekind.PlaceClassifier(m) for m in ("fast", "fast-no-knowledge")
            }
        predictions |= {name: model.fit(table).predict(tested) for name, model in models.items()}
        figures["All" if count == len(training) else f"{count:,}"] = {
            name: f"{100 * (predicted == tested['category'].to_numpy()).mean():.1f}"
            for name, predicted in predictions.items()
        }
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for path in sorted(parser.parse_args().folder.glob("*.parquet")):
        print_table(f"{path.stem}, by labels", curve(placekind.read_places(path)))


if __name__ == "__main__":
    main()
