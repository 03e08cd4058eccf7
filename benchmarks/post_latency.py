"""Time posts with a new text and photo, from file to answer: one at a time, and many at once.

The photos are 640 x 480 JPEG files of noise, since the time does not depend on what they show.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from measure import print_table
from PIL import Image

import placekind

WORDS = ["so", "good", "today", "with", "friends", "coffee", "again", "love", "it", "picnic"]
TAUGHT, ALONE = 60, 50


def new_posts(folder, count):
    rng, rows = np.random.default_rng(), []
    for number in range(count):
        pixels = rng.integers(256, size=(60, 80, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((640, 480)).save(path := Path(folder, f"{number}.jpg"))
        text, category = " ".join(rng.choice(WORDS, 10)), ["cafe", "gym", "park"][number % 3]
        rows.append({"text": text, "image": str(path), "category": category})
    return pl.DataFrame(rows)


def seconds(call, rows):
    start = time.perf_counter()
    call(rows)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--device", "--backbone", "--text-backbone"):
        parser.add_argument(option, default=argparse.SUPPRESS)
    parser.add_argument("--many", type=int, default=100)
    options = vars(parser.parse_args())
    many = options.pop("many")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        posts = new_posts(scratch, TAUGHT + ALONE + many)
        model = placekind.PostClassifier(**options).fit(posts[:TAUGHT])
        alone = [seconds(model.predict, row) for row in posts[TAUGHT:-many].to_dicts()]
        together = seconds(model.predict, posts[-many:])
    figures = {
        "One at a time, the median": f"{1e3 * np.median(alone):.1f}",
        f"{many:,} at once": f"{1e3 * together / many:.1f}",
    }
    print_table("A post", {"ms": figures})


if __name__ == "__main__":
    main()
