"""Hide some of each example's inputs, so that a model copes with rows that lack them."""

from collections.abc import Mapping

import numpy as np

from placekind.arrays import Ints


def mask_at_random(shown: Ints, shares: Mapping[int, float], rng: np.random.Generator) -> Ints:
    """`shown` has a bit for each input that an example has. Each bit is lost with its share."""
    for bit, share in shares.items():
        shown = np.where(rng.random(len(shown)) < share, shown & ~bit, shown)
    return shown
