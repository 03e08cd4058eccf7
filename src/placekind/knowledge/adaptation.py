"""Build a prior for a list of categories, and adapt it to a table."""

from dataclasses import replace

import numpy as np
import polars as pl

from placekind.arrays import Floats, Ints
from placekind.encoders.ngrams import MAX_NAME_LENGTH, ngrams, prepare
from placekind.encoders.phrases import phrase_hashes
from placekind.encoders.tfidf import Vocabulary
from placekind.fitted import Fitted, Numbers
from placekind.geo.points import is_located
from placekind.knowledge.builtin import Match, nodes
from placekind.knowledge.links import Links
from placekind.knowledge.mapping import Mapping, by_titles, looked_up
from placekind.knowledge.prior import EXAMPLE, Features, Phrases, Prior
from placekind.knowledge.senses import SURE
from placekind.knowledge.surroundings import MIN_PLACES, Surroundings
from placekind.knowledge.world import REACH, World
from placekind.learning.linear import with_odds
from placekind.learning.ngram_model import NgramModel
from placekind.tables.categories import Taxonomy

# In a long list, labels make up for the small shares of a kind.
MIN_LABELLED_SHARE, LONG_LIST = 0.01, 500
USUAL_LENGTH, FROM_CROSSWALKS = 100, ("nace", "mcc")
MANY_LABELS = 3_000
MIN_EXPLAINED = 0.1  # A label is vague if its name explains less than this share of its places.
MAX_SAMPLE = 5_000


def phrases_of(texts: pl.DataFrame) -> Phrases:
    """Take rows of `text`, `category` and `mass`. A text of several categories is left out."""
    hashes = phrase_hashes(prepare(texts["text"], MAX_NAME_LENGTH))
    rows = texts.with_columns(hash=hashes).filter(
        (pl.col("mass") == EXAMPLE) | (pl.max("mass").over("hash") < EXAMPLE)
    )
    rows = rows.unique(["hash", "category"]).unique("hash", keep="none").sort("hash")
    columns = rows["hash"], rows["category"], rows["mass"].cast(pl.Float32)
    return Phrases._make(column.to_numpy() for column in columns)


def of_kinds(world: World) -> Prior:
    count = len(world.kinds)
    ones = np.ones(count, np.float32)
    shares = np.eye(count, dtype=np.float32)
    return Prior(world, shares, 0 * ones, ones, calibration=world.calibration)


def of_mapping(mapping: Mapping, titles: pl.DataFrame, numbers: Numbers) -> Prior:
    """Follow a mapping, and let each `category` gain where its `text` stands in a name.

    A text that `is_example` settles the matter.
    """
    world, shares, confidence = mapping
    # The rarer a category, the more its title says: "City Bank ATM" is no bank.
    masses = numbers["title"] / np.sqrt((world.commonness @ shares).clip(0.01, 0.2), dtype=float)
    mass = pl.when("is_example").then(EXAMPLE).otherwise(pl.Series(masses[titles["category"]]))
    calibration = world.calibration
    if calibration is not None and "calibration" in numbers:
        bias, slope = numbers["calibration"]
        calibration = np.array([bias, slope, slope / 2])
    return Prior(
        world,
        shares,
        (1 - shares.sum(axis=1)).clip(min=0),
        np.where(confidence >= SURE, 1, confidence),
        phrases=phrases_of(titles.with_columns(mass=mass)),
        calibration=calibration,
        mix_step=numbers.get("mix_step", 0.0),
    )


def of_builtin(match: Match, taxonomy: Taxonomy, world: World, fitted: Fitted) -> Prior:
    """Answer a list that is a built-in taxonomy with that taxonomy's own output."""
    titles = dict(nodes(match.name, world)["path", "title"].rows())
    texts = pl.Series("text", [titles.get(path, "") for path in match.paths])
    words = texts.to_frame().with_columns(category=pl.int_range(pl.len())).filter(texts != "")
    numbers, features = fitted["builtin_list"], shift_features(match)
    bias, slope = numbers["calibration"]
    numbers = numbers | {"calibration": [bias + np.dot(features, numbers["shifts"]), slope]}
    return of_mapping(looked_up(match, taxonomy, world), _with_examples(words, taxonomy), numbers)


def of_list(links: Links, counts: Ints, fitted: Fitted) -> Prior:
    """Answer any other list, given how many labels each category has.

    Where many categories are finer than the tags, every output of the world model votes on
    their titles. That takes longer, and many labels make it needless.
    """
    is_unlabelled, shares = counts == 0, links.shares
    is_finer = is_unlabelled & links.is_finer
    is_spelled = is_finer | links.is_fine_list  # Elsewhere the tags have the last word.
    if len(counts) > LONG_LIST:
        shares = shares * (is_unlabelled | (shares >= MIN_LABELLED_SHARE))
    mapping, numbers = Mapping(links.world, shares, links.confidence), fitted["prior"]
    if links.is_fine_list and counts.sum() < MANY_LABELS:
        mapping, numbers = by_titles(links, fitted["mapping"]), fitted["other_list"]
    elif (is_unlabelled & (links.confidence < SURE)).any():
        numbers = numbers | fitted["guessed_list"]
    words, is_named = (
        links.title_words(),
        is_spelled | (links.confidence < SURE) & is_unlabelled,
    )
    words = _with_examples(words.filter(is_named[words["category"]]), links.taxonomy)
    prior = of_mapping(mapping, words, numbers)
    if not is_finer.any():
        return prior
    return replace(
        prior,
        spelling=_fit_spelling(links.texts(), len(is_finer)),
        spelling_weights=np.float32(numbers["spelling"]) * is_spelled,
    )


def adapted(
    prior: Prior, places: Features, embeddings: Floats, labels: Ints, fitted: Fitted
) -> Prior:
    """Fit the prior to a table, whose `labels` are -1 where a place has none."""
    is_labelled = labels >= 0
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
        mix = prior.score(places[rows], embeddings[rows]).posterior.mean(axis=0)
        usual = prior.world.commonness @ prior.shares
        ratios = (mix + 1e-4) / (usual / usual.sum() + 1e-4)
        prior = replace(prior, offsets=prior.mix_step * np.log(ratios))
    if is_labelled.any():
        prior = _widened(prior, embeddings, labels)
    # Each name counts once, so that a chain's many branches do not vouch for the other places.
    asked = np.flatnonzero(~is_labelled & places.names.is_first_distinct().to_numpy())
    return replace(prior, odds=_fit_odds(prior, embeddings[_sample(asked)], labels, fitted))


def _widened(prior: Prior, embeddings: Floats, labels: Ints) -> Prior:
    """A label whose name explains few of its places shows by them which kinds are listed."""
    labelled = np.flatnonzero(labels >= 0)
    rows = _sample(labelled)
    kinds, sampled = prior.world.likeliest(embeddings[rows], REACH), labels[rows]
    explained = np.bincount(sampled, (kinds @ prior.shares)[np.arange(len(rows)), sampled])
    is_unexplained = explained < MIN_EXPLAINED * np.bincount(sampled)
    is_vague = (prior.link_confidence[sampled] < SURE) | is_unexplained[sampled]
    seen = len(labelled) / len(rows) * (is_vague @ kinds.power(2))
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
    off_list = prior.world.likeliest(unlabelled, REACH) @ prior.off_list
    usual, odds = np.clip(prior.world.commonness @ prior.off_list, 1e-3, 0.999), 1.0
    for _ in range(20):
        share = with_odds(off_list, odds).mean()
        odds = np.clip(share / max(1 - share, 1e-6) * (1 - usual) / usual, low, high)
    # Held-out labels that occur once already stand for the categories that have none.
    singletons = (counts == 1).sum() / max(counts.sum(), 1)
    return float(max(odds * (1 - singletons / max(share, 1e-6)), low))


def shift_features(match: Match) -> list[float]:
    """A long list has more conventions to miss, and some outputs hardly saw a real row."""
    return [np.log10(len(match.paths) / USUAL_LENGTH), match.name in FROM_CROSSWALKS]


def _with_examples(words: pl.DataFrame, taxonomy: Taxonomy) -> pl.DataFrame:
    examples = taxonomy.examples.with_columns(is_example=True)
    return pl.concat([words.with_columns(is_example=False), examples], how="diagonal_relaxed")


def _fit_spelling(texts: pl.DataFrame, categories: int) -> NgramModel:
    grams, labels = ngrams(prepare(texts["text"], MAX_NAME_LENGTH)), texts["category"].to_numpy()
    vocabulary, rows = Vocabulary.of(grams), np.arange(len(texts))
    return NgramModel.fit(vocabulary, vocabulary.rows(grams), labels, rows, categories, 0)


def _sample(rows: Ints) -> Ints:
    """Take enough of the rows to estimate from, from all over the table."""
    return rows[:: len(rows) // MAX_SAMPLE + 1]
