"""Accuracy at each level with no labels: python levels.py FILE LIST

The file's own labels are the truth, where they are on the list.
"""

import argparse
import logging
from pathlib import Path

import polars as pl

import placekind
from placekind.tables.categories import Taxonomy
from placekind.tables.labels import ancestors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("categories", type=Path)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    taxonomy = Taxonomy.read(arguments.categories)
    pairs = zip(taxonomy.categories, taxonomy.paths, strict=True)
    lines = {name: [*ancestors(name, path), name] for name, path in pairs}
    rows = placekind.read_places(arguments.file).filter(pl.col("category").is_in(lines))
    places, truth = rows["name", "lon", "lat"], [lines[name] for name in rows["category"]]
    for level in (1, 2, 3, None):
        model = placekind.PlaceClassifier(categories=arguments.categories, level=level)
        annotated = model.annotate(places)
        right = annotated["predicted_category"] == pl.Series(line[:level][-1] for line in truth)
        print(f"Level {level or 'finest'}, {len(model.classes_):,} categories: {right.mean():.1%}")
    sure = annotated["sure_category"]
    right = [own in line for own, line in zip(sure, truth, strict=True) if own]
    print(f"sure_category: given for {len(right)} of {len(rows)}, and right for {sum(right)}")


if __name__ == "__main__":
    main()
