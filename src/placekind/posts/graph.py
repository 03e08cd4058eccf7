"""The context graph: tags are nodes, joined by how much more often than chance they co-occur."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from placekind.arrays import Arrays, Floats, pack_json, unit, unpack_json

TAG_WIDTH = 256
MAX_TAGS, MAX_TAGS_A_POST = 20_000, 50
SMOOTHING_STEPS = 2

Tags = Sequence[Sequence[str]]  # Each post's.


def ppmi(incidence: csr_array) -> csr_array:
    """Give each pair of tags max(0, log P(a, b) / (P(a) P(b))), from [posts, tags]."""
    together = (incidence.T @ incidence).tocoo()
    counts = together.diagonal()
    scores = np.log(
        together.data * incidence.shape[0] / counts[together.row] / counts[together.col]
    )
    edge = (together.row != together.col) & (scores > 0)
    return csr_array((scores[edge], (together.row[edge], together.col[edge])), together.shape)


@dataclass(frozen=True)
class ContextGraph:
    """Each tag has a random code, mixed with its neighbours' codes until related tags are alike.

    What is learned about a labelled tag then carries to the tags that it is used with.
    """

    tags: dict[str, int]  # Each tag's row.
    embeddings: Floats  # [tags, TAG_WIDTH]

    @classmethod
    def build(cls, posts: Tags, rng: np.random.Generator) -> Self:
        counts = Counter(tag for tags in posts for tag in tags[:MAX_TAGS_A_POST])
        # A tag used once has nothing to pass on, and would only let the network memorise a post.
        common = [tag for tag, count in counts.most_common(MAX_TAGS) if count > 1]
        tags = {tag: row for row, tag in enumerate(common)}
        embeddings = unit(rng.standard_normal((len(tags), TAG_WIDTH), np.float32))
        edges = ppmi(_incidence(posts, tags))
        for _ in range(SMOOTHING_STEPS):
            embeddings = unit(embeddings + unit(edges @ embeddings))
        return cls(tags, embeddings)

    def embed(self, posts: Tags) -> Floats:
        """Give a unit vector for each post, or zeros if none of its tags is in the graph."""
        return unit(_incidence(posts, self.tags) @ self.embeddings)

    def arrays(self) -> Arrays:
        return {"tags": pack_json([*self.tags]), "embeddings": self.embeddings}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        tags = {tag: row for row, tag in enumerate(unpack_json(arrays["tags"]))}
        return cls(tags, arrays["embeddings"])


def _incidence(posts: Tags, rows: dict[str, int]) -> csr_array:
    by_post = [[rows[tag] for tag in tags[:MAX_TAGS_A_POST] if tag in rows] for tags in posts]
    starts, columns = np.cumsum([0, *map(len, by_post)]), np.fromiter(chain(*by_post), np.int64)
    return csr_array((np.ones(len(columns), np.float32), columns, starts), (len(posts), len(rows)))
