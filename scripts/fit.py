"""Fit the numbers of src/placekind/fitted.toml again, for example after `pretrain`.

    python scripts/fit.py --places city.parquet ... --posts posts.csv ... [--only votes blend]

Each table needs a `category` column. Rows whose `split` is "test" are never read. The script hides
the labels of all but a few rows, annotates the rest, and takes the Brier score, which rewards both
right answers and honest confidence. It then tries each number a step higher and a step lower, and
keeps a change only if it clearly helps. A section takes some minutes for each table.
The sections that it does not name are fitted by `fit_lists.py`.
"""

import argparse
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
import tomlkit

import placekind
from placekind.estimator.model import Model
from placekind.estimator.teacher.rounds import teach
from placekind.fitted import FILE, FITTED

STEP, MAX_STEPS = 1.4, 5
MIN_GAIN = 0.0005  # Smaller gains in the Brier score are mostly noise.
MAX_ROWS = 6_000
# For each section: the kind of table that it is fitted to, and how many labels the model is given.
SECTIONS = {
    "fields": ("places", [0]),
    "signs": ("storefronts", [0]),
    "sign_reading": ("storefronts", [0]),
    "surroundings": ("places", [0]),
    "tagged_list": ("places", [0]),
    "votes": ("places", [200, 3_000]),
    "neighbours": ("places", [3_000]),
    "blend": ("places", [50, 200]),
    "calibration": ("places", [0, 200]),
    "teacher": ("taught", [0]),
    "teacher_calibration": ("taught", [0]),
    "clues": ("posts", [0]),
    "tagged_place": ("posts", [0]),
    "geotags": ("posts", [0]),
    "post_scorers": ("posts", [0, 200]),
    "post_calibration": ("posts", [0, 200]),
}


class Table:
    """A labelled table, and a model that is given its list of categories."""

    def __init__(self, kind: str, path: Path, **options: object) -> None:
        classifier = placekind.PostClassifier if kind == "posts" else placekind.PlaceClassifier
        columns = {"name": "none"} if kind == "storefronts" else None
        rows = classifier().model.read(path, columns, to_learn=True).drop_nulls("category")
        if "split" in rows.columns:
            rows = rows.filter(pl.col("split") != "test")
        self.rows = rows.sample(fraction=1, shuffle=True, seed=0).head(MAX_ROWS)
        categories = self.rows["category"].unique().sort()
        self.model: Model = classifier(categories=categories, **options).model
        if kind == "taught":
            self.model = self.model.clone(llm=self._teacher())

    def _teacher(self) -> Callable:
        """Simulate a language model, which shares some of our mistakes and has some of its own."""
        rng, truth = np.random.default_rng(0), self.model.label_numbers(self.rows["category"])
        count, ours = len(self.model.categories), self.model.ready_for(self.rows).best(self.rows)
        habits = np.where(rng.random(count) < 0.15, rng.choice(truth, count), np.arange(count))
        said = np.where(rng.random(len(truth)) < 0.25, ours, habits[truth])
        answers = dict(zip(self.rows["name"], said, strict=True))
        return lambda rows, categories: [categories[answers[row["name"]]] for row in rows]

    def brier(self, labels: int) -> float:
        shown = pl.int_range(pl.len()) < min(labels, len(self.rows) // 2)
        model = self.model.clone()
        if "sign_text" in self.rows.columns:  # The signs are chosen as a table is read.
            self.rows = model.read(self.rows.select("image", "category"), to_learn=True)
        rows = model.prepare(self.rows.with_columns(category=pl.when(shown).then("category")))
        is_asked = rows["category"].is_null()
        found = teach(model, rows).predict(rows.filter(is_asked), in_full=True).probabilities
        truth = model.label_numbers(self.rows["category"].filter(is_asked))
        found[np.arange(len(truth)), truth] -= 1
        return float((found**2).sum(axis=1).mean())


def cells(numbers: dict) -> Iterator[tuple[str, dict | list, str | int]]:
    """Give each number's name, the dict or list that holds it, and its key there."""
    for name, value in numbers.items():
        if isinstance(value, list):
            yield from ((f"{name}[{at}]", value, at) for at in range(len(value)))
        else:
            yield name, numbers, name


def search(section: str, loss: Callable[[], float], only: tuple[str, ...] = ("",)) -> None:
    """Step each number, or `only` those so named, for as long as that lowers the loss."""
    best = loss()
    print(f"[{section}] starts at {best:.4f}", flush=True)
    for name, holder, key in cells(FITTED[section]):
        start = holder[key] if name.startswith(only) else 0
        for factor in (STEP, 1 / STEP) if start else ():
            for _ in range(MAX_STEPS):
                kept, holder[key] = holder[key], float(f"{holder[key] * factor:.2g}")
                if not (tried := loss()) < best - MIN_GAIN:
                    holder[key] = kept
                    break
                best = tried
            if holder[key] != start:
                print(f"  {name}: {start} to {holder[key]}, for {best:.4f}", flush=True)
                break


def write(section: str) -> None:
    document = tomlkit.parse(FILE.read_text(encoding="utf-8"))  # It keeps the comments.
    for name, value in FITTED[section].items():
        if document[section][name] != value:
            document[section][name] = value
    FILE.write_text(tomlkit.dumps(document), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--places", nargs="+", type=Path, default=[])
    parser.add_argument("--storefronts", nargs="+", type=Path, default=[], help="with an image")
    parser.add_argument("--posts", nargs="+", type=Path, default=[])
    parser.add_argument("--world", type=Path, help="another world model than the one that ships")
    parser.add_argument("--map", type=Path, help="the places around the posts' geotags")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    tables = {
        "places": [Table("places", path, world=arguments.world) for path in arguments.places],
        "taught": [Table("taught", path, world=arguments.world) for path in arguments.places],
        "storefronts": [Table("storefronts", path) for path in arguments.storefronts],
        "posts": [Table("posts", path, places=arguments.map) for path in arguments.posts],
    }
    for section in arguments.only:
        kind, counts = SECTIONS[section]
        if trials := [(table, labels) for table in tables[kind] for labels in counts]:
            search(section, lambda trials=trials: np.mean([t.brier(n) for t, n in trials]))
            write(section)


if __name__ == "__main__":
    main()
