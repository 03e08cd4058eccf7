"""Run M3PA, its ablations and its baselines on a whole city, and print a row as each one ends.

The city is a Parquet file with the columns name, lon, lat, category and split. Each method's
answers are kept in the output folder, so a second run does only what the first did not finish.
Other settings therefore need another folder.
The defaults fit one core. The paper has 15 neighbours, and google-bert/bert-base-chinese.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import polars as pl
from scipy.stats import binomtest

from placekind import PlaceClassifier
from placekind.evaluation.evaluate import run
from placekind.evaluation.metrics import IS_RIGHT, Scores
from placekind.parallel import limit_threads
from placekind.places.paper_methods import PAPER, PAPER_METHODS

NO_PRETRAINING = "m3pa-no-pretraining"
# The others are compared with the first. The most telling ones come early.
METHODS = (
    *("m3pa", "bert", "stpa", "m3pa-no-photos", "fast", "fast-no-knowledge", "wtf", NO_PRETRAINING),
    *("m3pa-concat", "m3pa-wide-deep", "m3pa-no-text", "gsf", "ehc", "gps2vec", "wtf+gps2vec"),
)


def outcomes_of(method: str, arguments: argparse.Namespace) -> pl.DataFrame:
    """Train a method and test it, unless an earlier run has."""
    file = arguments.output / f"{method}.parquet"
    if not file.exists():
        model = PlaceClassifier(
            "m3pa" if method == NO_PRETRAINING else method,
            backbone=arguments.backbone,
            neighbours=arguments.neighbours if method.startswith("m3pa") else None,
            pretrain_epochs=0 if method == NO_PRETRAINING else arguments.pretrain_epochs,
        ).model
        # No address, which only `fast` would read.
        city = pl.read_parquet(arguments.city, columns=["name", "lon", "lat", "category", "split"])
        start, is_test = time.process_time(), (city["split"] == "test").to_numpy()
        outcomes = run(model, model.read(city, to_learn=True), [is_test]).outcomes
        outcomes.with_columns(seconds=time.process_time() - start).write_parquet(file)
    return pl.read_parquet(file)


def lead(first: pl.DataFrame, other: pl.DataFrame) -> str:
    """Give the first's lead in accuracy, and the p-value of McNemar's exact test."""
    gains = first.select(IS_RIGHT.cast(int)).to_series() - other.select(IS_RIGHT).to_series()
    if not gains.abs().sum():
        return " | "
    test = binomtest(int((gains > 0).sum()), int(gains.abs().sum()))
    return f"{100 * gains.mean():+.2f} | {test.pvalue:.2g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("city", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--backbone")
    parser.add_argument("--neighbours", type=int, default=5, help="k, in M3PA and its ablations")
    parser.add_argument("--pretrain-epochs", type=float, default=0.35)
    parser.add_argument("--learning-rate", type=float, help="of the last stage, not the paper's")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    if arguments.threads:
        limit_threads(arguments.threads)
    if arguments.learning_rate:
        schedule = replace(PAPER, learning_rate=arguments.learning_rate, rate_steps=0)
        PAPER_METHODS.update({k: replace(v, schedule=schedule) for k, v in PAPER_METHODS.items()})

    print("| Method | Accuracy | Macro-F1 | MRR | The first's lead | p | CPU minutes |")
    print("|---|---:|---:|---:|---:|---:|---:|", flush=True)
    first = outcomes_of(arguments.methods[0], arguments)
    for method in arguments.methods:
        outcomes = outcomes_of(method, arguments)
        scores, minutes = Scores.of(outcomes), outcomes["seconds"][0] / 60
        figures = " | ".join(
            f"{100 * x:.2f}" for x in (scores.accuracy, scores.macro_f1, scores.mrr)
        )
        print(f"| `{method}` | {figures} | {lead(first, outcomes)} | {minutes:.1f} |", flush=True)


if __name__ == "__main__":
    main()
