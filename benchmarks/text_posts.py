"""Posts with no labels: accuracy, what is accepted, and speed. Then what a geotag adds.

python benchmarks/text_posts.py real path/to/weibo/posts.csv... [--split validation]
python benchmarks/text_posts.py written benchmarks/written_posts/test.csv
python benchmarks/text_posts.py geotags path/to/tagged-en/posts.csv yorkshire.parquet
"""

import argparse
import logging
import time

import numpy as np
import polars as pl

from placekind import PostClassifier

# For the simulation: OpenStreetMap's values that posts of each category are placed at.
VALUES = {
    "restaurant": "restaurant fast_food",
    "cafe": "cafe",
    "bar": "pub bar",
    "school": "school",
    "university": "university college",
    "hotel": "hotel guest_house",
    "shop": "clothes supermarket convenience",
    "salon": "hairdresser beauty",
    "church": "place_of_worship",
    "gym": "fitness_centre",
    "park": "park",
    "library": "library",
    "hospital": "hospital",
    "museum": "museum",
    "theatre": "theatre",
}


def annotated(posts, **options):
    categories = posts["category"].drop_nulls().unique().sort().to_list()
    inputs = posts.select(pl.col("^text|lon|lat$"))
    found = PostClassifier(categories=categories, **options).fit_annotate(inputs)
    right = found["predicted_category"].eq_missing(posts["category"])
    return found.with_columns(right=right, accepted=~pl.col("needs_review"))


def show(title, found):
    figures = found.select(
        right=pl.mean("right"),
        confidence=pl.mean("confidence"),
        cannot_tell=pl.mean("cannot_tell"),
        accepted=pl.mean("accepted"),
        right_and_accepted=(pl.col("right") & pl.col("accepted")).mean(),
        right_of_accepted=pl.col("right").filter("accepted").mean(),
    )
    print(title, {k: v and round(100 * v, 1) for k, v in figures.row(0, named=True).items()})


def real(paths, split):
    for path in paths:
        posts, start = pl.read_csv(path).filter(split=split), time.perf_counter()
        show(path, annotated(posts))
        print(f"{len(posts) / (time.perf_counter() - start):.0f} posts a second, with the start")


def written(paths, split):
    posts = pl.read_csv(paths[0]).with_columns(pl.col("category").replace("", None))
    found = annotated(posts).with_columns(posts["kind"])
    found = found.with_columns(right=pl.col("right") & (pl.col("kind") == "plain"))
    show("all", found)
    for [kind], own in found.group_by("kind", maintain_order=True):
        show(kind, own)


def geotags(paths, split):
    """A simulation. Each post is put at a random place of its kind, and moved by a normal error.

    A fifth of the places are then taken off the map.
    """
    rng, places = np.random.default_rng(0), pl.read_parquet(paths[1])
    value, parts = pl.col("category").str.replace(".*=", ""), []
    for [category], own in (
        pl.read_csv(paths[0]).filter(split=split).group_by("category", maintain_order=True)
    ):
        if len(alike := places.filter(value.is_in(VALUES.get(category, "").split()))):
            parts.append(own.hstack(alike[rng.integers(len(alike), size=len(own))]["lon", "lat"]))
    posts, mapped = pl.concat(parts), places.sample(fraction=0.8, seed=0)
    show(f"{len(posts):,} posts in {len(parts)} categories, text alone", annotated(posts))
    for metres in (10, 50, 200):
        east, north = rng.normal(0, metres / 111_195, (2, len(posts)))
        moved = posts.with_columns(
            pl.col("lon") + east / np.cos(np.radians(posts["lat"])), pl.col("lat") + north
        )
        show(f"{metres} m", annotated(moved, places=mapped, gps_error=metres))
        show("  with the default --gps-error", annotated(moved, places=mapped))
        show(
            "  with unlabelled places",
            annotated(moved, places=mapped.drop("category"), gps_error=metres),
        )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["real", "written", "geotags"])
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    globals()[arguments.job](arguments.paths, arguments.split)
