"""Make a prior from a class mapping, and adapt it to a table."""

from dataclasses import replace

import numpy as np
import polars as pl

from placekind.arrays import Floats, Ints
from placekind.encoders.characters import MAX_NAME_LENGTH, prepare
from placekind.encoders.phrases import phrase_hashes
from placekind.fitted import Fitted
from placekind.geo.points import is_located
from placekind.knowledge.mapping import ClassMapping, Method
from placekind.knowledge.prior import EXAMPLE, Features, Phrases, Prior
from placekind.knowledge.surroundings import MIN_PLACES, Surroundings
from placekind.knowledge.tags import SURE
from placekind.knowledge.titles import Part
from placekind.knowledge.world import REACH, World
from placekind.learning.linear import with_odds
from placekind.learning.sparse import dot

MANY_LABELS = 3_000  # With these, votes on a fine list are not worth their time.
# With votes, or this many labelled names to a category, the faintest kinds cost more than they add.
AMPLE_NAMES, SHORT_REACH = 50, 4.5
USUAL_LENGTH = 100  # Of a built-in list.
MAX_SAMPLE = 5_000


def plain_prior(world: World) -> Prior:
    """Make the prior whose categories are the world model's kinds."""
    ones = np.ones(len(world.kinds), np.float32)
    return Prior(world, np.diag(ones), 0 * ones, ones, calibration=world.calibration)


def prior_of(mapping: ClassMapping, counts: Ints, fitted: Fitted) -> Prior:
    """Make the prior of a list whose categories have `counts` labels.

    Where the kinds say too little of a category, it also gains if its title stands in a place's
    name, or if the name is spelled like its tags' terms.
    """
    tags, by_tags, is_fine = mapping.tags, mapping, mapping.is_fine
    if is_fine and counts.sum() < MANY_LABELS:
        mapping = mapping.by_votes
    numbers, titles = fitted[mapping.method], pl.Series(mapping.titles)
    spelling = spelling_weights = None
    if tags:
        is_finer = tags.is_finer & (counts == 0)
        if is_finer.any():
            spelling = by_tags.spelling
            spelling_weights = np.float32(numbers["spelling"]) * (is_finer | is_fine)
        is_guess = (tags.confidence < SURE) & (counts == 0)
        titles = titles.set(pl.Series(~(is_finer | is_fine | is_guess)), "")
    calibration = mapping.world.calibration
    if calibration is not None and "calibration" in numbers:
        bias, slope, *shifts = numbers["calibration"]
        bias += np.dot(shifts, calibration_shifts(mapping)[: len(shifts)])
        calibration = np.array([bias, slope, slope / 2])
    return Prior(
        mapping.world,
        mapping.shares,
        (1 - mapping.shares.sum(axis=1)).clip(min=0),
        np.where(mapping.confidence >= SURE, 1, mapping.confidence),
        phrases=_phrases(mapping, titles, numbers["title"]),
        spelling=spelling,
        spelling_weights=spelling_weights,
        reach=SHORT_REACH if mapping.method == Method.VOTES else REACH,
        calibration=calibration,
        ceiling=ceiling_of(mapping, *numbers["ceiling"]) if "ceiling" in numbers else 1.0,
        mix_step=numbers.get("mix_step", 0.0),
    )


def calibration_shifts(mapping: ClassMapping) -> list[float]:
    """Give what a built-in list's calibration depends on.

    A long list has more conventions to miss, firms choose their industries' codes loosely, and
    the output for merchant codes never saw a real row.
    """
    length = np.log10(len(mapping.titles) / USUAL_LENGTH)
    return [length, mapping.output in ("naics", "nace"), mapping.output == "mcc"]


def ceiling_of(mapping: ClassMapping, bias: float, by_length: float, if_mcc: float) -> float:
    """Give how often the surest answers in a built-in list are right."""
    length, _, is_mcc = calibration_shifts(mapping)
    return float(1 / (1 + np.exp(-(bias + by_length * length + if_mcc * is_mcc))))


def adapted(
    prior: Prior, places: Features, embeddings: Floats, labels: Ints, fitted: Fitted
) -> Prior:
    """Fit the prior to a table, whose `labels` are -1 where a place has none."""
    is_labelled = labels >= 0
    # The branches of a few chains teach nothing of other names, which the prior must still answer.
    names = places.names.filter(is_labelled).n_unique()
    if names >= max(MANY_LABELS, AMPLE_NAMES * prior.shares.shape[1]):
        prior = replace(prior, reach=SHORT_REACH)
    usable = np.flatnonzero(is_located(places.points) & (places.names != "").to_numpy())
    # Where most places have a label, the neighbours' labels say more than their names.
    has_few_labels = 2 * is_labelled.sum() < len(labels)
    if has_few_labels and len(usable) >= MIN_PLACES:
        surroundings = Surroundings.fit(
            prior.world, embeddings[usable], places.points[usable], fitted["surroundings"]
        )
        prior = replace(prior, surroundings=surroundings)
        if prior.calibration is not None and prior.calibration is prior.world.calibration:
            shift = np.array([fitted["calibration"]["region_shift"], 0, 0])
            prior = replace(prior, calibration=prior.calibration + shift)
    if has_few_labels and prior.mix_step and len(labels) >= MIN_PLACES:  # One step of EM.
        rows = _sample(np.arange(len(labels)))
        mix = prior.score(places[rows], embeddings[rows]).posterior.full.mean(axis=0)
        usual = prior.world.commonness @ prior.shares
        ratios = (mix + 1e-4) / (usual / usual.sum() + 1e-4)
        prior = replace(prior, offsets=prior.mix_step * np.log(ratios))
    if is_labelled.any():
        prior = _widened(prior, embeddings, labels)
    # Each name counts once, so that a chain's many branches do not vouch for the other places.
    asked = np.flatnonzero(~is_labelled & places.names.is_first_distinct().to_numpy())
    return replace(prior, odds=_fit_odds(prior, embeddings[_sample(asked)], labels, fitted))


def _phrases(mapping: ClassMapping, titles: pl.Series, weight: float) -> Phrases:
    """Let each title speak for its category in a name. An example name settles the matter."""
    # The rarer a category, the more its title says: "City Bank ATM" is no bank.
    masses = weight / np.sqrt((mapping.world.commonness @ mapping.shares).clip(0.01, 0.2))
    words = [
        (category, text, float(masses[category]))
        for category, title in enumerate(titles)
        for text in (title, Part.of(title).core if mapping.tags else "")
        if len(text) > 1
    ]
    examples = mapping.taxonomy.examples.with_columns(mass=pl.lit(EXAMPLE, pl.Float64))
    rows = pl.concat([examples, pl.DataFrame(words, examples.schema, orient="row")])
    rows = rows.with_columns(hash=phrase_hashes(prepare(rows["text"], MAX_NAME_LENGTH)))
    rows = rows.filter((pl.col("mass") == EXAMPLE) | (pl.max("mass").over("hash") < EXAMPLE))
    # A text of several categories is left out.
    rows = rows.unique(["hash", "category"]).unique("hash", keep="none").sort("hash")
    columns = rows["hash"], rows["category"], rows["mass"].cast(pl.Float32)
    return Phrases._make(column.to_numpy() for column in columns)


def _widened(prior: Prior, embeddings: Floats, labels: Ints) -> Prior:
    """Take the kinds that labelled places plainly have to be on the list, whatever its titles."""
    labelled = np.flatnonzero(labels >= 0)
    rows = _sample(labelled)
    kinds = prior.world.likeliest(embeddings[rows], REACH)
    seen = (
        len(labelled) / len(rows) * np.bincount(kinds.columns, kinds.values**2, len(prior.off_list))
    )
    has_label = np.isin(np.arange(len(prior.link_confidence)), labels)
    return replace(
        prior,
        off_list=(prior.off_list * np.exp(-seen)).astype(np.float32),
        link_confidence=np.where(has_label, 1, prior.link_confidence),
    )


def _fit_odds(prior: Prior, unlabelled: Floats, labels: Ints, fitted: Fitted) -> float:
    """Find by EM how likely a table's places are to be off the list, from their embeddings."""
    counts, numbers = np.bincount(labels[labels >= 0]), fitted["calibration"]
    low, high = float(numbers["min_odds"]), numbers["max_odds"]
    if np.sum(labels < 0) < MIN_PLACES or not len(unlabelled):
        return low if counts.any() else 1.0
    off_list = dot(prior.world.likeliest(unlabelled, REACH), prior.off_list)
    usual, odds = np.clip(prior.world.commonness @ prior.off_list, 1e-3, 0.999), 1.0
    for _ in range(20):
        share = with_odds(off_list, odds).mean()
        odds = np.clip(share / max(1 - share, 1e-6) * (1 - usual) / usual, low, high)
    # Held-out labels that occur once already stand for the categories that have none.
    singletons = (counts == 1).sum() / max(counts.sum(), 1)
    return float(max(odds * (1 - singletons / max(share, 1e-6)), low))


def _sample(rows: Ints) -> Ints:
    """Take enough of the rows to estimate from, from all over the table."""
    return rows[:: len(rows) // MAX_SAMPLE + 1]
