"""Time training and the photo encoder, and measure the memory that 10,000 posts take.

The file is a table of about 2,000 labelled posts, each with a text and a photo.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import torch
from measure import print_table, run_python
from PIL import Image

import placekind
from placekind.encoders.cache import Cache

PHOTOS, BATCH, ROUNDS = 32, 8, 3


def photo_speed(paths: list[str]) -> dict[str, str]:
    """From file to embedding. The two take turns, so that both meet the same load."""
    encoder = placekind.PostClassifier(device="cpu").model.backbones.photos
    tower = encoder.checkpoint.load("AutoModel", dtype=torch.float32).vision_model
    processor = encoder.checkpoint.load("AutoImageProcessor")

    def ours(paths: list[str]) -> np.ndarray:
        with patch.object(Cache, "get", return_value=None):  # It still writes to the cache.
            return np.array([vectors[0] for vectors in encoder.encode(paths)], float)

    @torch.inference_mode()
    def theirs(paths: list[str]) -> np.ndarray:
        batches = [paths[at : at + BATCH] for at in range(0, len(paths), BATCH)]
        inputs = (
            processor([Image.open(p).convert("RGB") for p in b], return_tensors="pt")
            for b in batches
        )
        return np.concatenate([tower(**pixels).pooler_output for pixels in inputs])

    ours(paths[-BATCH:]), theirs(paths[-BATCH:])
    rates, cosines = {ours: [], theirs: []}, []
    for first in range(0, ROUNDS * PHOTOS, PHOTOS):
        results = []
        for encode in rates:
            start = time.perf_counter()
            results.append(encode(paths[first : first + PHOTOS]))
            rates[encode].append(PHOTOS / (time.perf_counter() - start))
        lengths = np.linalg.norm(results, axis=2).prod(axis=0)
        cosines += list((results[0] * results[1]).sum(axis=1) / lengths)
    ratios = np.divide(rates[ours], rates[theirs])
    return {
        "Photos a second, placekind": f"{statistics.median(rates[ours]):.1f}",
        "Photos a second, transformers in float32": f"{statistics.median(rates[theirs]):.1f}",
        "Times as fast, in each round": ", ".join(f"{ratio:.1f}" for ratio in ratios),
        "Cosine to float32, mean and lowest": f"{np.mean(cosines):.4f}, {min(cosines):.4f}",
    }


def new_posts(posts: pl.DataFrame, folder: Path) -> pl.DataFrame:
    """The posts with texts and photos that no cache has seen."""
    rng, paths = np.random.default_rng(), [str(folder / f"{n}.png") for n in range(len(posts))]
    for path in paths:
        Image.fromarray(rng.integers(256, size=(480, 640, 3), dtype=np.uint8)).save(path)
    texts = pl.Series(rng.random(len(posts))).cast(pl.String)
    return posts.with_columns(text=texts, image=pl.Series([[path] for path in paths]))


def whole_processes(posts: pl.DataFrame) -> dict[str, str]:
    placekind.PostClassifier().model.warm_up(posts)
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        # Copies, told apart by a tag, and a few new posts so that the encoders are loaded too.
        many = pl.concat([posts] * 6).head(10_000 - PHOTOS)
        many = pl.concat([many, new_posts(posts.head(PHOTOS), Path(scratch))])
        many = many.with_columns(tags=pl.format("copy{}", pl.int_range(pl.len())))
        for name, table in {"2,000 cached posts": posts.head(2_000), "10,000 posts": many}.items():
            table.write_parquet(file := Path(scratch, "posts.parquet"))
            command = (
                "-m",
                "placekind",
                "posts",
                "train",
                file,
                "-o",
                Path(scratch, "model"),
                "-q",
            )
            figures[f"`train` on {name}"] = "{:.0f} s, {:.1f} GB".format(*run_python(*command))
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    posts = placekind.read_posts(parser.parse_args().file).drop("split", strict=False)
    figures = whole_processes(posts) | photo_speed(posts["image"].explode().to_list())
    print_table("Posts", {"": figures})
