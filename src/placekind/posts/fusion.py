"""The fusion for posts: a blend of the scorers, and the part that each input played in it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from scipy.special import softmax

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed
from placekind.estimator.pipeline import Fused
from placekind.estimator.predictions import CLUE_COLUMNS, PHOTO_COLUMNS, Gap
from placekind.fitted import Fitted
from placekind.learning.calibration import HeldOut, Signals
from placekind.learning.linear import fit_blend, unlabelled_odds
from placekind.learning.probabilities import Probabilities
from placekind.learning.shortlist import AllCategories, Candidates
from placekind.posts.features import BOTH, MODES, NEITHER, PHOTO, TEXT, Posts, has, variants
from placekind.posts.methods import NEED_NO_LABELS

# A post's calibration group is its mode, or this where its text and its photo disagree.
DISAGREEING = len(MODES)
SURE = 0.5  # Text and photo disagree when each, alone, is this sure of a different category.
CONTEXT = ("place", "geotag", "time")  # The scorers that read neither the text nor the photo.

Scores = Mapping[str, Floats]  # Each scorer's logits, [posts, modes, categories].


@dataclass(frozen=True)
class PostFusion:
    weights: Mapping[str, Floats]  # Each scorer's, by mode.
    unlabelled_odds: Floats  # By category: see `learning.linear.unlabelled_odds`.
    fitted: Fitted

    @classmethod
    def untrained(cls, scorers: Collection[str], categories: int, fitted: Fitted) -> Self:
        """Start from the scorers that need no labels or, in a method with none, its network."""
        trusted = [name for name in scorers if name in NEED_NO_LABELS]
        weights = {n: np.full(len(MODES), n in (trusted or scorers), np.float32) for n in scorers}
        if "clues" in weights:  # A text beside a photo is read twice, so neither counts whole.
            weights["text_names"][BOTH] = fitted["post_scorers"]["names_beside_photo"]
            weights["clues"][BOTH] = fitted["post_scorers"]["clues_beside_photo"]
        return cls(dict(weights), np.full(categories, bool(trusted), np.float32), fitted)

    def fit(self, scores: Scores, modes: Ints, truth: Ints, labels: Ints) -> Self:
        """Fit the weights to held-out posts, whose labels are `truth`. `labels` are them all."""
        odds, numbers = self.unlabelled_odds, self.fitted["post_scorers"]
        if odds.any():
            odds = unlabelled_odds(self.probabilities(scores)[np.arange(len(modes)), modes], labels)
        has_label, weights = odds == 0, np.array([self.weights[name] for name in scores])
        truth = np.cumsum(has_label)[truth] - 1
        for mode in (TEXT, PHOTO, BOTH):
            if mode == BOTH:
                weights[:, BOTH] = [*map(_start_for_both, scores, weights)]
            rows = has(modes, mode)
            logits = np.stack([s[rows, mode][:, has_label] for s in scores.values()], axis=1)
            # On few posts, a gain is mostly luck.
            caution = 1 + (numbers["few_posts"] / max(len(logits), 1)) ** 2
            penalty = caution * numbers["blend_penalty"]
            weights[:, mode] = fit_blend(logits, truth[rows], weights[:, mode], penalty)
        return replace(self, weights=dict(zip(scores, weights, strict=True)), unlabelled_odds=odds)

    def results(self, scores: Scores, modes: Ints, truth: Ints) -> HeldOut:
        """Answer held-out posts in each of their `variants`, for the calibrator to be fitted to."""
        posts, shown = np.nonzero(variants(modes))
        probabilities = self.probabilities(scores)[posts, shown]
        groups = _groups(self._without_context(scores)[posts], shown)
        correct, mixes = probabilities.argmax(axis=1) == truth[posts], np.ones((1, len(posts)))
        return HeldOut(probabilities.max(axis=1), Signals.of(groups), correct, mixes)

    def candidates(self, scores: Scores) -> Candidates:
        return AllCategories()

    def fuse(self, posts: Posts, scores: Scores, candidates: Candidates) -> Fused:
        as_given = np.arange(len(posts)), posts.modes
        probabilities, alone = self.probabilities(scores)[as_given], self._without_context(scores)
        groups = _groups(alone, posts.modes)
        cannot_tell = self._cannot_tell(posts, scores, probabilities)
        by_input = {
            "text": (alone[:, TEXT], has(posts.modes, TEXT)),
            "photo": (alone[:, PHOTO], has(posts.modes, PHOTO)),
        }
        for name in CONTEXT:
            logits = np.zeros_like(probabilities)
            if name in scores:
                logits = scores[name][as_given] * self.weights[name][posts.modes, None]
            by_input[name] = softmax(logits, axis=1), np.ptp(logits, axis=1) > 0
        details = _shares(by_input, probabilities.argmax(axis=1)).with_columns(
            text_photo_disagree=groups == DISAGREEING,
            photo_problem=posts.photo_problems.list.join("; ").replace("", None),
            cannot_tell=cannot_tell,
        )
        gaps = {
            Gap.NO_CLUE: cannot_tell,
            Gap.NO_TEXT: ~has(posts.modes, TEXT),
            Gap.NO_PHOTO: posts.rows["image"].list.len().to_numpy() == 0,
            Gap.BROKEN_PHOTO: details["photo_problem"].is_not_null().to_numpy(),
            Gap.DISAGREEMENT: groups == DISAGREEING,
        }
        details = details.select(*PHOTO_COLUMNS, *CLUE_COLUMNS)
        return Fused(Probabilities(probabilities), Signals.of(groups), gaps, details, cannot_tell)

    def probabilities(self, scores: Scores) -> Floats:
        """Blend the scores. A category with no label keeps its share by the untrained blend."""
        has_label = self.unlabelled_odds == 0
        start = self.untrained(self.weights, len(has_label), self.fitted)
        prior = _blend(scores, start.weights) + np.log(self.unlabelled_odds + has_label)
        probabilities: Floats = softmax(prior, axis=2)
        if has_label.any():
            learned = softmax(_blend(scores, self.weights)[..., has_label], axis=2)
            left = probabilities[..., has_label].sum(axis=2, keepdims=True)
            probabilities[..., has_label] = left * learned
        return probabilities

    def arrays(self) -> Arrays:
        return prefixed("blend.weights", self.weights) | {"blend.odds": self.unlabelled_odds}

    def _without_context(self, scores: Scores) -> Floats:
        return self.probabilities({name: s for name, s in scores.items() if name not in CONTEXT})

    def _cannot_tell(self, posts: Posts, scores: Scores, probabilities: Floats) -> Bools:
        """Find the posts whose only clue is a wish, or that have none and are in doubt."""
        if "clues" not in scores:
            return np.asarray(posts.modes == NEITHER)
        has_context = np.maximum(scores["place"], scores["geotag"]).max(axis=(1, 2)) > 1
        is_wish, numbers = posts.elsewhere > SURE, self.fitted["post_calibration"]
        least = max(numbers["min_probability"], numbers["min_lead"] + 1 / probabilities.shape[1])
        is_unsure = probabilities.max(axis=1) < least
        is_only_wish = is_wish & ~has_context & ~has(posts.modes, PHOTO)
        return np.asarray(is_only_wish | (is_unsure & (is_wish | ~posts.has_clue)))


def _blend(scores: Scores, weights: Mapping[str, Floats]) -> Floats:
    return np.asarray(sum(logits * weights[name][:, None] for name, logits in scores.items()))


def _start_for_both(scorer: str, weights: Floats) -> float:
    """Start from what text and photo have each shown alone, in case no post has both."""
    if scorer == "clues":
        return float(weights[BOTH] * weights[TEXT])
    if scorer == "photo_names":
        return float(weights[PHOTO])
    return float(weights[BOTH] if scorer in NEED_NO_LABELS else max(weights[TEXT], weights[PHOTO]))


def _groups(probabilities: Floats, modes: Ints) -> Ints:
    """Give each post's calibration group, from its `probabilities` in each mode."""
    alone = probabilities[:, [TEXT, PHOTO]]
    (by_text, by_photo), are_sure = alone.argmax(axis=2).T, (alone.max(axis=2) >= SURE).all(axis=1)
    return np.where((modes == BOTH) & (by_text != by_photo) & are_sure, DISAGREEING, modes)


def _shares(by_input: dict[str, tuple[Floats, Bools]], answers: Ints) -> pl.DataFrame:
    """An input's share is the log of how far it alone lifts the answer above an even chance."""
    support = {}
    for name, (probabilities, is_present) in by_input.items():
        lift = probabilities[np.arange(len(answers)), answers] * probabilities.shape[1]
        support[f"{name}_share"] = np.where(is_present, np.log(lift.clip(min=1)) + 1e-6, 0)
    shares = pl.all().cast(pl.Float64) / pl.sum_horizontal(pl.all())
    return pl.DataFrame(support).select(shares.round(2)).fill_nan(None)
