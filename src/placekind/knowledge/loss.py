"""The loss that a world model trains on. It allows for how each source was collected."""

import numpy as np
import polars as pl
import torch
from scipy.sparse import csr_array, eye_array, vstack
from torch import Tensor

from placekind.arrays import Floats, Ints, Rows
from placekind.kernels import compiled
from placekind.knowledge.corpus import GROUP, LABEL, TERMS, Corpus
from placekind.knowledge.terms import concepts

# A kind has at least this much of its share on the street: in the world, and in any source.
STREET_SHARE, MIN_STREET_SHARE = 0.4, 0.003
MIN_GIVEN_SHARE = 0.03  # Spread evenly over the categories, so that none is ruled out.
ALTERNATIVE_WEIGHT = 0.5  # How well an alternative explains a label, beside the category itself.
COPY_WEIGHT = 0.3  # A source with alternatives repeats other rows' names, and counts this much.
TINY = 1e-30  # A probability may round to zero.


class Loss:
    """The cross-entropy of one taxonomy's output, in the mix of each row's source."""

    def __init__(
        self, corpus: Corpus, taxonomy: str, shares: pl.DataFrame, alternatives: pl.DataFrame
    ) -> None:
        meanings = _meanings(corpus, taxonomy, alternatives)
        self._meanings = Rows.of(meanings)
        self._mixes = torch.tensor(_mixes(corpus, taxonomy, shares, meanings)).float()
        self._first_label = corpus.labels.filter(taxonomy=taxonomy)["label"][0]
        self._copies = corpus.groups.join(alternatives, GROUP, "semi")["group"].implode()
        self.usual_mix = self._mixes[-1]

    def gradient(self, logits: Tensor, rows: pl.DataFrame) -> Tensor:
        """Writing the gradient out spares several passes over the logits."""
        # A brand must be sure in the world's mix, however usual its category is in its source.
        groups = np.where(rows["is_brand"], len(self._mixes) - 1, rows["group"]).astype(np.int64)
        errors = self._mixes.index_select(0, torch.tensor(groups)).add_(logits.detach()).softmax(1)
        labels = groups * len(self.usual_mix) + rows["label"].to_numpy() - self._first_label
        _subtract_truth(errors.numpy(), self._meanings, labels)
        weights = np.where(rows["group"].is_in(self._copies), COPY_WEIGHT, 1)
        return errors.mul_(torch.tensor(weights[:, None]).float()).to(logits.dtype)


def _meanings(corpus: Corpus, taxonomy: str, alternatives: pl.DataFrame) -> csr_array:
    """Return the categories that a row may be, for each group and label. The world's come last."""
    labels = corpus.labels.filter(taxonomy=taxonomy).drop("label").with_row_index("label")
    pairs = alternatives.join(corpus.groups, GROUP).join(labels, LABEL)
    pairs = pairs.join(labels.select(alternative="category", other="label"), "alternative")
    pairs = pairs.filter(pl.col("label") != pl.col("other")).unique()
    rows = (pairs["group"] * len(labels) + pairs["label"]).to_numpy()
    exact = vstack([eye_array(len(labels), format="csr")] * (len(corpus.groups) + 1))
    weights = np.full(len(pairs), ALTERNATIVE_WEIGHT)
    return csr_array(exact + csr_array((weights, (rows, pairs["other"])), exact.shape))


def _mixes(corpus: Corpus, taxonomy: str, shares: pl.DataFrame, meanings: csr_array) -> Floats:
    """Return each category's log share in each group and, as a last row, in the world.

    Training adds its group's to a row's logits, so what a source leaves out does not count against
    a category. Predicting adds the world's, which has some of what the smaller sources saw.
    """
    labels = corpus.labels.filter(taxonomy=taxonomy)
    counts = corpus.counts[:, labels["label"]]
    sizes = counts.sum(axis=1) * (corpus.groups["source"] != TERMS).to_numpy()
    by_group, main = counts / counts.sum(axis=1, keepdims=True).clip(min=1), sizes.argmax()
    given = labels.join(shares, LABEL, "left", maintain_order="left")["share"].fill_null(0)
    if given.sum():
        street = world = given.to_numpy() / given.sum() + MIN_GIVEN_SHARE / len(given)
    else:
        common = dict(concepts().select("concept", "commonness").rows())
        guessed = np.array([common.get(kind, 1) for kind in labels["category"]], float)
        street = guessed / guessed.sum()
        # A source with few categories was filtered, and says little about the street.
        weights = (counts > 0).sum(axis=1) ** 2.0 * (sizes > 0) * (np.arange(len(sizes)) != main)
        if weights.any():
            street = (street + weights @ by_group / weights.sum()) / 2
        world = np.maximum(by_group[main], STREET_SHARE * street)
    # A label's rows are shared among the categories that it may mean, as the world's are.
    for group, mix in enumerate(by_group):
        meant = meanings[group * len(mix) : (group + 1) * len(mix)]
        mix[:] = (mix / (meant @ world)) @ meant * world
    mixes: Floats = np.vstack([by_group + MIN_STREET_SHARE * street, world / world.sum()])
    return np.log(mixes)


@compiled
def _subtract_truth(probabilities: Floats, meanings: Rows, labels: Ints) -> None:
    """In place. The truth is shared among a label's meanings, in proportion to their odds."""
    for row, odds in enumerate(probabilities):
        span, total = range(meanings.starts[labels[row]], meanings.starts[labels[row] + 1]), 0.0
        for at in span:
            total += meanings.values[at] * (odds[meanings.columns[at]] + TINY)
        for at in span:
            kind = meanings.columns[at]
            odds[kind] -= meanings.values[at] * (odds[kind] + TINY) / total
