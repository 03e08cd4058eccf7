"""Made-up towns in which it is known what a name, and what a neighbour, can tell."""

import numpy as np
import polars as pl
from PIL import Image

WORDS = {"bakery": "Bakery", "bank": "Bank", "school": "School", "pharmacy": "Apotheke"}
COLOURS = {"boat": (30, 60, 220), "stall": (220, 60, 30)}
SYLLABLES = ["ka", "lo", "mi", "ren", "tu", "sa", "vo", "ni", "del", "pa", "zu", "gro", "fe"]


def town(count=600, lon=24.9, lat=60.2, seed=0):
    """Four categories say in their names what they are. A "boat" and a "stall" have names that
    say nothing, and can be told apart only by where they are: in the harbour, or at the market."""
    rng = np.random.default_rng(seed)
    categories = rng.choice([*WORDS, "boat", "stall"], count)
    names = [
        f"{''.join(rng.choice(SYLLABLES, 3)).title()} {WORDS.get(category, '')}".strip()
        for category in categories
    ]
    offsets = rng.uniform(-0.02, 0.02, (count, 2))
    for category, centre in {"boat": 0.015, "stall": -0.015}.items():
        there = categories == category
        offsets[there] = rng.normal(centre, 0.0005, (there.sum(), 2))
    return pl.DataFrame(
        {
            "name": names,
            "lon": (lon + offsets[:, 0] + 180) % 360 - 180,
            "lat": lat + offsets[:, 1],
            "category": categories,
        }
    )


def photographed(folder, count=150, seed=0):
    """A scattered town, and its photos. Only the photo beside it tells a boat from a stall."""
    rng = np.random.default_rng(seed)
    places = town(count, seed=seed).with_columns(
        lon=rng.uniform(24, 25, count), lat=rng.uniform(60, 61, count)
    )
    paths = []
    for number, category in enumerate(places["category"]):
        pixels = rng.normal(COLOURS.get(category, (120, 120, 120)), 20, (16, 16, 3)).clip(0, 255)
        paths.append(str(folder / f"{seed}-{number}.png"))
        Image.fromarray(pixels.astype(np.uint8)).save(paths[-1])
    return places, places.select("lon", pl.col("lat") + 1e-4, path=pl.Series(paths))


def hide_labels(places, every=5):
    kept = pl.int_range(pl.len()) % every != 0
    return places.with_columns(category=pl.when(kept).then("category"))


def accuracy(model, places):
    return (model.predict(places) == places["category"].to_numpy()).mean()
