"""The fusion for posts: a blend of the scorers, and the part that each input played in it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from placekind.arrays import Arrays, Bools, Floats, Ints, prefixed
from placekind.estimator.pipeline import Fused
from placekind.estimator.predictions import CLUE_COLUMNS, PHOTO_COLUMNS, Gap
from placekind.fitted import Fitted
from placekind.learning.calibration import Signals
from placekind.learning.linear import blend, fit_blend, unlabelled_odds
from placekind.learning.shortlist import AllCategories, Candidates
from placekind.learning.softmax import softmax
from placekind.posts.data import BOTH, PHOTO, TEXT
from placekind.posts.features import Posts

# A post's calibration group is what it shows, or this where its text and its photo disagree.
DISAGREEING = BOTH + 1
GROUP_COUNT = DISAGREEING + 1
SURE = 0.5  # Text and photo disagree when each, alone, is this sure of a different category.
NEED_NO_LABELS = ("text_names", "photo_names", "clues", "place", "geotag")
CONTEXT = ("place", "geotag", "time")  # The scorers that read neither the text nor the photo.
FEW_POSTS = 150  # Below this many, a gain on held-out posts is mostly luck.

Scores = Mapping[str, Floats]  # Each scorer's logits, [examples, categories].


@dataclass(frozen=True)
class PostFusion:
    weights: Mapping[str, Floats]  # For each scorer, by what an example shows.
    unlabelled_odds: Floats  # By category: see `learning.linear.unlabelled_odds`.
    fitted: Fitted

    @classmethod
    def untrained(cls, scorers: Iterable[str], categories: int, fitted: Fitted) -> Self:
        """Start from the scorers that need no labels or, in a method with none, its network."""
        weights = _initial_weights(list(scorers), fitted)
        return cls(weights, np.full(categories, "photo_names" in weights, np.float32), fitted)

    def fit(self, scores: Scores, shown: Ints, truth: Ints, labels: Ints) -> Self:
        """Fit the weights to held-out examples, whose labels are `truth`. `labels` are them all."""
        odds = self.unlabelled_odds
        if odds.any():
            whole = slice(_post_count(shown))
            odds = unlabelled_odds(softmax(_blended(scores, self.weights, shown)[whole]), labels)
        names, has_label = list(scores), odds == 0
        stacked = np.stack(list(scores.values()), axis=1)[:, :, has_label]
        truth = np.cumsum(has_label)[truth] - 1
        weights = {name: self.weights[name].copy() for name in names}
        for group in (TEXT, PHOTO, BOTH):
            if group == BOTH:  # Start from what each half has shown, in case no post has both.
                for name, by_group in weights.items():
                    if name == "clues":
                        by_group[BOTH] *= by_group[TEXT]
                    elif name == "photo_names":
                        by_group[BOTH] = by_group[PHOTO]
                    elif name not in NEED_NO_LABELS:
                        by_group[BOTH] = max(by_group[TEXT], by_group[PHOTO])
            rows, start = shown == group, np.array([weights[name][group] for name in names])
            penalty = self.fitted["post_scorers"]["blend_penalty"]
            penalty *= 1 + (FEW_POSTS / max(int(rows.sum()), 1)) ** 2
            fitted = fit_blend(stacked[rows], truth[rows], start, penalty)
            for name, weight in zip(names, fitted, strict=True):
                weights[name][group] = weight
        return replace(self, weights=weights, unlabelled_odds=odds)

    def candidates(self, scores: Scores) -> Candidates:
        return AllCategories()

    def fuse(self, posts: Posts, scores: Scores, candidates: Candidates) -> Fused:
        count = len(posts.examples.posts)
        shown = posts.examples.shown[:count]
        probabilities = self.probabilities({n: s[:count] for n, s in scores.items()}, shown)
        alone = self.alone(scores, posts.examples.shown)
        context = np.zeros((count, len(CONTEXT), probabilities.shape[1]), np.float32)
        for at, name in enumerate(CONTEXT):
            if name in scores:
                context[:, at] = scores[name][:count] * self.weights[name][shown, None]
        groups, cannot_tell = post_groups(alone, shown), self._cannot_tell(posts, probabilities)
        problems = ["; ".join(post.problems) or None for post in posts.examples.posts]
        details = _shares(alone, context, probabilities.argmax(axis=1), shown).with_columns(
            text_photo_disagree=groups == DISAGREEING,
            photo_problem=pl.Series(problems, dtype=pl.String),
            cannot_tell=cannot_tell,
        )
        gaps = {
            Gap.NO_CLUE: cannot_tell,
            Gap.NO_TEXT: shown & TEXT == 0,
            Gap.NO_PHOTO: posts.photo_counts == 0,
            Gap.BROKEN_PHOTO: details["photo_problem"].is_not_null().to_numpy(),
            Gap.DISAGREEMENT: groups == DISAGREEING,
        }
        details = details.select(*PHOTO_COLUMNS, *CLUE_COLUMNS)
        return Fused(probabilities, Signals.of(groups), gaps, details, cannot_tell)

    def probabilities(self, scores: Scores, shown: Ints) -> Floats:
        """A category with no label keeps its share by the scorers that need none."""
        has_label, blended = self.unlabelled_odds == 0, _blended(scores, self.weights, shown)
        if has_label.all():
            return softmax(blended)
        prior = _blended(scores, _initial_weights(list(self.weights), self.fitted), shown)
        probabilities = softmax(prior + np.log(self.unlabelled_odds + has_label))
        if has_label.any():
            left = probabilities[:, has_label].sum(axis=1, keepdims=True)
            probabilities[:, has_label] = left * softmax(blended[:, has_label])
        return probabilities

    def alone(self, scores: Scores, shown: Ints) -> Floats:
        """Give each post's probabilities by its text alone and by its photo alone.

        The examples are as `Examples.with_halves` lays them out. The result is [posts, 2,
        categories], with even probabilities for a side that a post lacks.
        """
        every = self.probabilities({n: s for n, s in scores.items() if n not in CONTEXT}, shown)
        count = _post_count(shown)
        wholes, halves, shown = every[:count], every[count:], shown[:count]
        alone = np.full((count, 2, every.shape[1]), 1 / every.shape[1])
        alone[shown == TEXT, 0] = wholes[shown == TEXT]
        alone[shown == PHOTO, 1] = wholes[shown == PHOTO]
        alone[shown == BOTH] = np.stack(np.split(halves, 2), axis=1)
        return alone

    def arrays(self) -> Arrays:
        return prefixed("blend.weights", self.weights) | {"blend.odds": self.unlabelled_odds}

    def _cannot_tell(self, posts: Posts, probabilities: Floats) -> Bools:
        """Find the posts whose only clue is a wish, or that have none and are in doubt."""
        shown, reading = posts.examples.shown[: len(probabilities)], posts.reading
        if reading is None:
            return np.asarray(shown == 0)
        has_context = (reading.place.max(axis=1) > 1) | (reading.geotag.max(axis=1) > 1)
        is_wish, numbers = reading.elsewhere > SURE, self.fitted["post_calibration"]
        least = max(numbers["min_probability"], numbers["min_lead"] + 1 / probabilities.shape[1])
        is_unsure = probabilities.max(axis=1) < least
        is_only_wish = is_wish & ~has_context & (shown & PHOTO == 0)
        return np.asarray(is_only_wish | (is_unsure & (is_wish | ~reading.has_clue)))


def post_groups(alone: Floats, shown: Ints) -> Ints:
    """Give each post's calibration group, from what its text and its photo each say `alone`."""
    by_text, by_photo = alone.argmax(axis=2).T
    are_sure = (alone.max(axis=2) >= SURE).all(axis=1)
    return np.where((shown == BOTH) & (by_text != by_photo) & are_sure, DISAGREEING, shown)


def _post_count(shown: Ints) -> int:
    """Count the posts among examples that `Examples.with_halves` has laid out."""
    return len(shown) - 2 * int(np.sum(shown == BOTH))


def _initial_weights(scorers: list[str], fitted: Fitted) -> dict[str, Floats]:
    trusted = NEED_NO_LABELS if "photo_names" in scorers else ["network"]
    weights = {name: np.full(BOTH + 1, name in trusted, np.float32) for name in scorers}
    if "clues" in weights:  # A text is read twice, and beside a photo neither reading counts whole.
        weights["text_names"][BOTH] = fitted["post_scorers"]["names_beside_photo"]
        weights["clues"][BOTH] = fitted["post_scorers"]["clues_beside_photo"]
    return dict(weights)


def _blended(scores: Scores, weights: Mapping[str, Floats], shown: Ints) -> Floats:
    by_example = np.column_stack([weights[name][shown] for name in scores])
    return blend(np.stack(list(scores.values()), axis=1), by_example)


def _shares(alone: Floats, context: Floats, answers: Ints, shown: Ints) -> pl.DataFrame:
    """Each input's share is how far it alone lifts the answer above an even chance.

    `context` is [posts, 3, categories]: the logits of the tagged place, the geotag and the time.
    """
    by_context = softmax(context.reshape(-1, context.shape[2])).reshape(context.shape)
    chances = np.hstack([alone, by_context])[np.arange(len(shown)), :, answers]
    is_present = np.column_stack([shown & TEXT > 0, shown & PHOTO > 0, np.ptp(context, axis=2) > 0])
    support = (np.log(np.maximum(chances * alone.shape[2], 1)) + 1e-6) * is_present
    total = support.sum(axis=1, keepdims=True)
    shares = (support / np.where(total > 0, total, np.nan)).round(2)
    names = [f"{name}_share" for name in ("text", "photo", *CONTEXT)]
    return pl.DataFrame(shares, names, orient="row").fill_nan(None)
