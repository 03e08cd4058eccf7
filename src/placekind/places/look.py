"""What a photo of a place looks like, as evidence that needs no labels."""

from dataclasses import dataclass
from functools import cached_property
from threading import Lock

import numpy as np

from placekind.arrays import Arrays, Bools, Floats, Ints, unit
from placekind.fitted import Fitted
from placekind.knowledge.prior import PriorScores
from placekind.learning.linear import with_odds
from placekind.learning.probabilities import Probabilities
from placekind.learning.softmax import softmax
from placekind.places.context import RunContext
from placekind.places.data import IS_READ, Places
from placekind.tables.labels import plain_name

PROMPTS = ("a {} shop", "the storefront of a {}.", "a sign of a {} store")
MAX_PROMPTS = 600  # Each takes as long as half a photo, so a long list gets only the first prompt.
_ENCODING = Lock()


def usual_look(places: Places, fitted: Fitted) -> Floats | None:
    """Find what a table's photos share, such as a town's style, which tells no place's kind."""
    looks = places.looks[places.looks.any(axis=1)]
    return looks.sum(axis=0) / (len(looks) + fitted["signs"]["few_photos"]) if len(looks) else None


def has_lookalike(places: Places, rows: Ints, fitted: Fitted) -> Bools:
    """Say which of the `rows` seem to show the same shop or chain as another of the places."""
    has_look = places.looks.any(axis=1, keepdims=True)
    looks = unit(places.looks - places.looks.sum(axis=0) / has_look.sum()) * has_look
    least = fitted["signs"]["same_look"]
    return np.array([np.count_nonzero(looks @ looks[row] > least) > 1 for row in rows], bool)


@dataclass(frozen=True)
class Look:
    """Compares photos with the categories' names, by a vision-language model."""

    context: RunContext

    def arrays(self) -> Arrays:
        return {} if self.context.usual_look is None else {"usual_look": self.context.usual_look}

    def added_to(self, prior: PriorScores, places: Places) -> PriorScores:
        """Add the look to the world model's scores, and trust less a name that is from a sign."""
        if places.sights is None:
            return prior
        numbers, is_read = self.context.fitted["signs"], places.sights[IS_READ].to_numpy()
        has_look = (looks := places.looks).any(axis=1)
        is_seen = is_read | has_look
        is_doubted = is_read | (has_look & ~places.has_name)
        logits = prior.logits * np.where(is_doubted, numbers["sign_weight"], 1)[:, None]
        if has_look.any():
            with _ENCODING:
                prompts, usual = self._prompts, self.context.usual_look
            centred = looks[has_look] - (0 if usual is None else usual)
            logits[has_look] += numbers["look_weight"] * centred @ prompts.T
        # The world model expects bus stops and churches too, and a storefront is neither.
        off_list = with_odds(prior.off_list, np.where(is_seen, numbers["off_list_odds"], 1))
        posterior = softmax(logits.astype(np.float32))
        on_list = posterior * (1 - off_list[:, None])
        probabilities = np.where(is_seen[:, None], on_list, prior.probabilities.full)
        return prior._replace(
            posterior=Probabilities(posterior),
            probabilities=Probabilities(probabilities.astype(np.float32)),
            off_list=off_list.astype(np.float32),
        )

    @cached_property
    def _prompts(self) -> Floats:
        names = [plain_name(category) for category in self.context.categories]
        prompts = PROMPTS[: max(1, MAX_PROMPTS // len(names))]
        texts = (prompt.format(name) for name in names for prompt in prompts)
        wholes = [vectors[0] for vectors in self.context.backbones.joint_texts.encode(texts)]
        return unit(np.array(wholes, np.float32).reshape(len(names), len(prompts), -1).mean(axis=1))
