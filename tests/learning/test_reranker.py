"""The shortlist, the network that looks at it, and the loops under them."""

import numpy as np
import pytest
from scipy import special
from scipy.sparse import random_array

from placekind.arrays import Rows
from placekind.kernels.ranking import highest
from placekind.learning.dense import Dense, Shifts
from placekind.learning.probabilities import Probabilities, add_logs
from placekind.learning.reranker import Batch, Layers, Reranker, Sizes
from placekind.learning.shortlist import Shortlist
from placekind.learning.softmax import log_softmax
from placekind.learning.sparse import Table, above, sparse_softmax


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("width", [1, 5, 64, 65, 700])
@pytest.mark.parametrize("count", [1, 12, 64, 100])
def test_the_highest_are_those_that_a_stable_sort_gives(width, count):
    values = normal(40, width).round(1)
    values[0], values[1, ::2], values[2, 3:] = 0, -np.inf, 1e-6
    expected = np.argsort(-values, axis=1, kind="stable")[:, :count]
    assert np.array_equal(highest(values, count), expected)


@pytest.mark.parametrize("width", [3, 200])
def test_narrowing_and_widening_lose_no_probability(width):
    logits = 3 * normal(40, width)
    shortlist, full = Shortlist.of(logits.copy(), highest(logits, 5)), special.softmax(logits, 1)
    for listed in shortlist.first_stage, shortlist.restrict(Probabilities(full)):
        found = shortlist.expand(listed)
        np.testing.assert_allclose(found.full, full, atol=1e-6)
        assert np.array_equal(found.best, logits.argmax(axis=1))
    ranks = (logits > logits[:, :1]).sum(axis=1)
    assert np.array_equal(shortlist.slots(np.zeros(40, int)), ranks.clip(max=5))


def test_the_kernels_logarithm_is_right_at_every_scale():
    values, logits = np.exp(10 * normal(4_000, 70)), np.ones((4_000, 70), np.float32)
    add_logs(values, np.full(4_000, 2, np.float32), np.float32(0), logits)
    np.testing.assert_allclose(logits, 1 + 2 * np.log(values), atol=2e-5)


def test_the_sparse_softmax_keeps_what_is_within_reach():
    inputs, layer = normal(40, 9), Dense.of(normal(9, 70))
    shifts = Shifts(np.array([69, 3], np.uint32), 5 * normal(40, 2))
    logits = layer(inputs)
    logits[:, shifts.columns] += shifts.values
    within = np.where(logits >= logits.max(axis=1, keepdims=True) - 4, logits, -np.inf)
    found = sparse_softmax(layer.highest(inputs, 4, np.array([0, 70]), shifts), 1)
    np.testing.assert_allclose(found.csr(70).toarray(), special.softmax(within, axis=1), atol=1e-6)


def test_each_part_of_a_sparse_softmax_has_an_even_share():
    inputs, layer = normal(41, 2), Dense.of(normal(2, 170))
    logits = layer(inputs)
    found = sparse_softmax(layer.highest(inputs, 99, np.array([0, 100, 170]), None), 2)
    expected = [special.softmax(part, axis=1) / 2 for part in np.hsplit(logits, [100])]
    np.testing.assert_allclose(found.csr(170).toarray(), np.hstack(expected), atol=1e-6)
    assert np.array_equal(above(logits, 0.5).csr(170).toarray(), logits * (logits > 0.5))


@pytest.mark.parametrize("width", [1, 64, 130])
def test_a_table_multiplies_as_scipy_does(width):
    left, right = (
        random_array(shape, density=0.03, format="csr", dtype=np.float32, random_state=0)
        for shape in [(50, 300), (300, width)]
    )
    expected = 2 * (left @ right).toarray() + 1
    np.testing.assert_allclose(
        Table(Rows.of(right), width).times(Rows.of(left), 2, 1), expected, rtol=1e-5
    )


def test_the_written_out_gradient_is_that_of_the_loss():
    rng, sizes = np.random.default_rng(0), Sizes(3, 2, tokens=5, categories=6)
    shortlist = Shortlist.of(normal(9, 6), highest(normal(9, 6), 3))
    tokens, truth = rng.integers(5, size=(9, 4)), rng.integers(4, size=9)
    batch = Batch(
        shortlist.candidates,
        np.log(shortlist.first_stage),
        normal(9, 2),
        tokens,
        normal(9, 4),
        normal(3, 9, 3),
    )
    flat = 0.1 * normal(len(Reranker.new(sizes, np.zeros(3), rng).flat), seed=1)
    # A unit that is about to switch on has no slope to measure.
    Layers.of(flat, sizes).from_category[:] = rng.choice([-2.5, 2.5], (6, 64))
    gradient = np.zeros_like(flat)
    Reranker(flat, sizes).add_gradient(np.arange(9), batch, truth, Layers.of(gradient, sizes))

    def loss(flat):
        return -log_softmax(Reranker(flat, sizes).logits(batch))[np.arange(9), truth].mean()

    steps = 1e-3 * np.eye(len(flat), dtype=np.float32)
    slopes = [(loss(flat + step) - loss(flat - step)) / 2e-3 for step in steps]
    assert np.abs(gradient).mean() > 0.02
    np.testing.assert_allclose(gradient, slopes, atol=2e-3)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (81, 63), (96, 64), (321, 130)])
def test_a_dense_layer_in_16_bits_is_nearly_exact_whatever_the_batch(height, width):
    inputs, weights, bias = normal(150, height), normal(height, width, seed=1), normal(width)
    inputs[0], inputs[1], inputs[2], weights[:, -1] = 0, 1e4, 1e3 * weights[:, 0], 0
    layer, exact = Dense.of(weights, bias), inputs.astype(float) @ weights + bias
    lengths = np.outer(np.linalg.norm(inputs, axis=1), np.linalg.norm(weights, axis=0))
    assert (np.abs(layer(inputs) - exact) <= 1e-4 * lengths + 1e-6).all()
    assert np.array_equal(layer(inputs, floor=0), layer(inputs).clip(min=0))
    assert np.array_equal(layer(inputs[70:71]), layer(inputs)[70:71])
