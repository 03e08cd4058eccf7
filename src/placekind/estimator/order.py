"""The order in which to label rows: those that teach most, mixed with a random sample."""

import numpy as np
import polars as pl

from placekind.arrays import Bools, Floats, Ints
from placekind.encoders.characters import MAX_NAME_LENGTH, prepare
from placekind.encoders.lookalikes import Lookalikes

LOOKALIKES, MAX_CANDIDATES, PICKED = 30, 5_000, 400
LONE_WORTH = 0.1  # Of a row's label to the rest, when it has no lookalike.
RANDOM_EVERY, MAX_RANDOM = 5, 400


def teaching_order(texts: pl.Series, lead: Floats, has_label: Bools, count: int = PICKED) -> Ints:
    """The numbers of up to `count` unlabelled rows whose labels would teach most, best first.

    They are the doubtful rows with the most doubtful lookalikes, since the most doubtful alone
    would be oddities. A row that is taken settles the doubt of those that are like it. `lead` is
    how far each row's likeliest category is ahead of its second, from 0 to 1.
    """
    doubt = np.where(has_label, 0, 1 - lead.astype(float))
    candidates = np.flatnonzero(doubt > 0)
    candidates = candidates[:: len(candidates) // MAX_CANDIDATES + 1]
    if not len(candidates):
        return candidates
    index = Lookalikes.of(prepare(texts, MAX_NAME_LENGTH))
    alike, cosines = index.nearest(prepare(texts[candidates], MAX_NAME_LENGTH), LOOKALIKES)
    pull = np.where((alike >= 0) & (alike != candidates[:, None]), cosines, 0).clip(max=1) ** 2
    pull *= (texts[candidates] != "").to_numpy()[:, None]
    doubt[candidates] *= (1 - pull * has_label[alike]).prod(axis=1)
    picked = []
    for _ in range(min(count, len(candidates))):
        worth = doubt[candidates] * (LONE_WORTH + (pull * doubt[alike]).sum(axis=1))
        if worth[best := worth.argmax()] <= 0:
            break
        picked.append(candidates[best])
        doubt[alike[best]] *= 1 - pull[best]
        doubt[candidates[best]] = 0
    return np.array(picked, np.int64)


def mixed(chosen: Ints, drawn: Ints) -> tuple[Ints, Ints]:
    """An order in which every fifth row is the next of `drawn`, and the rows that came so."""
    turns = np.arange(len(chosen))
    turns = np.append(
        turns + turns // (RANDOM_EVERY - 1), RANDOM_EVERY * np.arange(1, len(drawn) + 1) - 1
    )
    by_turn = np.argsort(turns)
    rows = np.append(chosen, drawn)[by_turn]
    firsts = np.sort(np.unique(rows, return_index=True)[1])
    return rows[firsts], rows[firsts[by_turn[firsts] >= len(chosen)]]
