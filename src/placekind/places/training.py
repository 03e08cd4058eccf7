"""Train the pipeline of a model of places, and restore a saved one."""

from typing import Any

import numpy as np

from placekind.arrays import Arrays, Bools, Floats, Ints, under
from placekind.encoders.phrases import phrase_hashes
from placekind.estimator.pipeline import Pipeline
from placekind.fitted import Fitted
from placekind.kernels import stop_interpreting
from placekind.knowledge.prior import Prior, PriorScores
from placekind.learning.calibration import UNCHANGED, Calibrator, HeldOut
from placekind.learning.linear import fit_blend, unlabelled_odds
from placekind.places.context import RunContext
from placekind.places.data import Places
from placekind.places.examples import HeldOutPlaces
from placekind.places.fusion import (
    FAMILIES,
    FAR,
    KNOWN_NAME,
    NEW_NAME,
    SITUATIONS,
    Blend,
    Familiarity,
    Network,
    PlaceFusion,
    families,
    signals,
)
from placekind.places.look import Look, has_lookalike
from placekind.places.specification import WORLD, PlaceSpec

# In places times categories. The world model alone writes few of them.
CELLS_PER_BATCH, CELLS_WITHOUT_LABELS = 2_000_000, 3_500_000
MIN_BATCH, MAX_BATCH = 64, 3_000


def without_labels(spec: PlaceSpec, context: RunContext) -> Pipeline:
    """Make the pipeline in which the world model is the only scorer."""
    assert context.prior
    calibrator = _starting_calibrator(context.prior, np.zeros(1))
    return _pipeline(spec, context, None, {}, calibrator)


def with_labels(
    spec: PlaceSpec,
    context: RunContext,
    places: Places,
    labels: Ints,
    examples: Ints,
    is_checked: Bools,
    has_unlocated: bool,
) -> Pipeline:
    """Train the scorers and the network, and then the blend and the calibrator on held-out places.

    `examples` and `is_checked` are as in `Network.fit`, and `has_unlocated` as in `Familiarity.of`.
    """
    stop_interpreting()
    network, fitted = _new_network(spec, context), context.fitted
    held_out = network.fit(places, labels, examples, is_checked)
    prior = network.scorers[WORLD].score(held_out.places).prior if context.prior else None
    prior = prior and Look(context).added_to(prior, held_out.places)
    _, names, counts = np.unique(
        phrase_hashes(places.characters), return_inverse=True, return_counts=True
    )
    namesakes = counts[names[held_out.rows]]
    # As in Good-Turing estimation, the names that are labelled just once stand for new names.
    situations, truth = families(held_out.places, namesakes > 1), labels[held_out.rows]
    if places.looks.any():  # A sign is read differently each time, and its name only seems new.
        is_familiar = has_lookalike(places, held_out.rows, context.fitted)
        situations[is_familiar & held_out.places.has_name] = KNOWN_NAME

    blend = _fit_blend(held_out, prior, situations, labels, context)
    probabilities = blend.probabilities(prior, held_out.learned, situations)
    groups, correct = held_out.learned.groups(situations), probabilities.best == truth
    found = signals(probabilities, situations, groups, prior, fitted["calibration"]["min_odds"])
    # The review line must also hold in a table without details, and in one without chains.
    mixes = np.array([np.ones(len(truth)), held_out.weights, 1 / namesakes], np.float32)
    results = HeldOut(probabilities.top[0][:, 0], found, correct, mixes)

    reliance = 0.0
    if prior:  # A taxonomy that the world model knows little of is better served by its labels.
        as_good = (prior.probabilities.best == truth).sum() / max(correct.sum(), 1)
        reliance = fitted["blend"]["far_reliance"] * min(as_good, 1) ** 2
        blend.weights[FAR:] = _towards(blend.weights[:FAR], np.array([1, 0]), reliance)
    calibrator = _fit_calibrator(results, held_out, situations, context.prior, reliance, fitted)
    parts = {"blend": blend, "familiarity": Familiarity.of(places, has_unlocated)}
    return _pipeline(spec, context, network, parts, calibrator)


def restored(spec: PlaceSpec, context: RunContext, arrays: Arrays) -> Pipeline:
    """Undo `Pipeline.arrays`."""
    network = _new_network(spec, context) if under("network", arrays) else None
    parts = {
        name: built(**under(name, arrays))
        for name, built in (("blend", Blend), ("familiarity", Familiarity))
        if under(name, arrays)
    }
    pipeline = _pipeline(spec, context, network, parts, Calibrator(**under("calibrator", arrays)))
    for name, scorer in pipeline.scorers.items():
        scorer.restore(under(f"scorers.{name}", arrays))  # type: ignore[attr-defined]
    if network:
        network.restore(under("network", arrays))
    return pipeline


def _pipeline(
    spec: PlaceSpec,
    context: RunContext,
    network: Network | None,
    parts: dict[str, Any],
    calibrator: Calibrator,
) -> Pipeline:
    scorers = network.scorers if network else {WORLD: spec.scorers[WORLD].build(context)}
    photos = context.photos if "photos" in spec.fields else None
    far_odds = context.fitted["calibration"]["far_odds"]
    fusion = PlaceFusion(network, **parts, far_odds=far_odds, photos=photos, look=Look(context))
    cells = CELLS_PER_BATCH if network else CELLS_WITHOUT_LABELS
    batch_size = min(max(cells // len(context.categories), MIN_BATCH), MAX_BATCH)
    return Pipeline(Places.of, scorers, fusion, calibrator, batch_size, in_parallel=True)


def _new_network(spec: PlaceSpec, context: RunContext) -> Network:
    if hasattr(spec.fusion.built, "candidates"):  # It is a whole network, as the `Ranker` is.
        network: Network = spec.fusion.build(spec, context)
        return network
    from placekind.places.network import ViewNetwork  # It brings PyTorch.

    return ViewNetwork(spec, context)


def _fit_blend(
    held_out: HeldOutPlaces,
    prior: PriorScores | None,
    situations: Ints,
    labels: Ints,
    context: RunContext,
) -> Blend:
    """Start from the world model alone or, where there is none, from the network alone."""
    numbers, truth = context.fitted["blend"], labels[held_out.rows]
    counts = np.bincount(labels, minlength=len(context.categories))
    odds = np.zeros(len(counts), np.float32)
    if prior:
        rows = np.unique(held_out.rows, return_index=True)[1]
        odds = unlabelled_odds(prior.probabilities.full[rows], labels)
    start = np.array([1, 0] if prior else [1], np.float32)
    min_learned = np.array([min(numbers["min_learned"], 0.1 / len(labels))], np.float32)
    blend = Blend(np.tile(start, (SITUATIONS, 1)), odds, min_learned)
    inputs, slots = blend.inputs(prior, held_out.learned), held_out.learned.candidates.slots(truth)
    # A category's only label, once held out, is like a category with no label at all. It counts
    # only if there are such categories.
    is_fair = (counts[truth] > 1) | (not counts.all())
    for family in FAMILIES:
        rows = is_fair & (situations == family)
        # Labels say at least as much of their own names as of new ones, even if no name repeats.
        initial = blend.weights[NEW_NAME] if family == KNOWN_NAME else start
        weights = fit_blend(inputs[rows], slots[rows], initial, numbers["penalty"])
        blend.weights[[family, FAR + family]] = weights
    return blend


def _fit_calibrator(
    results: HeldOut,
    held_out: HeldOutPlaces,
    situations: Ints,
    prior: Prior | None,
    reliance: float,
    fitted: Fitted,
) -> Calibrator:
    """No place can be held out far from all labels, so those groups lean on the world model."""
    numbers = fitted["calibration"]
    by_group = np.arange(SITUATIONS).repeat(held_out.learned.evidence_count)
    only_chains = (np.sum(situations != NEW_NAME) / max(len(situations), 1)) ** 8
    start = _starting_calibrator(
        prior, numbers["chains_shift"] * only_chains * (by_group == NEW_NAME)
    )
    calibrator, is_far = start.fit(results, numbers["penalty"], by_group), by_group >= FAR
    calibrator.weights[is_far] = _towards(
        calibrator.weights[~is_far], start.weights[is_far], reliance
    )
    return calibrator


def _starting_calibrator(prior: Prior | None, shifts: Floats) -> Calibrator:
    """Start each group from the world model's calibration, with its bias moved by its shift."""
    trusted = np.ones(len(shifts), bool)
    if prior is None or prior.calibration is None:
        return Calibrator(np.tile(UNCHANGED, (len(shifts), 1)), ~trusted, ~trusted)
    weights = prior.calibration + np.outer(shifts, [1, 0, 0])
    return Calibrator(weights, trusted, trusted, np.array([prior.ceiling]))


def _towards(values: Floats, target: Floats, share: float) -> Floats:
    return np.asarray(values + share * (target - values))
