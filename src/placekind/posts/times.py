"""What the time of day says of a post, as far as labels show."""

import numpy as np
import polars as pl

from placekind.arrays import Floats, Ints

SLOTS = 48  # The hours of a weekday, and those of a weekend.
SMOOTHING = 30.0  # Each category is taken to have this many more posts, at the usual hours.


def time_slots(rows: pl.DataFrame) -> Ints:
    """-1 where there is no time."""
    if "time" not in rows.columns:
        return np.full(len(rows), -1)
    times = rows["time"].dt
    slots = times.hour().cast(int) + 24 * (times.weekday() > 5).cast(int)
    return slots.fill_null(-1).to_numpy()


def fit_times(slots: Ints, labels: Ints, categories: int) -> Floats:
    """[SLOTS + 1, categories]: log ratios, and last the zeros for no time."""
    counts = np.zeros((SLOTS, categories))
    np.add.at(counts, (slots[slots >= 0], labels[slots >= 0]), 1)
    days = counts.reshape(2, 24, categories)
    days = (2 * days + np.roll(days, 1, axis=1) + np.roll(days, -1, axis=1)) / 4
    counts = (0.8 * days + 0.2 * days[::-1]).reshape(SLOTS, categories)
    usual = (counts.sum(axis=1, keepdims=True) + 1) / (counts.sum() + SLOTS)
    ratios = (counts + SMOOTHING * usual) / (counts.sum(axis=0) + SMOOTHING) / usual
    return np.pad(np.log(ratios), ((0, 1), (0, 0))).astype(np.float32)
