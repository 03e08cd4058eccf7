"""BERT and its relatives: a vector for each token of a name, or one for a whole sentence."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from tokenizers import Tokenizer
from torch import Tensor

from placekind.arrays import Array, Floats, unit
from placekind.encoders.cache import content_key
from placekind.encoders.pretrained import Encoder
from placekind.errors import PlacekindError
from placekind.progress import track

SENTENCE_FILES = ("tokenizer.json",)
NAME_TOKENS, NAME_CHARACTERS = 30, 200
SENTENCE_TOKENS, SENTENCE_CHARACTERS = 40, 400
MAX_REMEMBERED = 100_000


class _Bert(Encoder):
    def load(self) -> Any:
        return self.checkpoint.model(
            lambda model: hasattr(getattr(model, "embeddings", None), "word_embeddings"),
            "of BERT's kind, as google-bert/bert-base-multilingual-cased is",
        )

    def forward(self, model: Any, inputs: Tensor) -> Tensor:
        states: Tensor = model(inputs).last_hidden_state
        return states


class BertEncoder(_Bert):
    """Gives a vector for each token of a name."""

    recipe, batch_size = "bert tokens 1", 512

    @cached_property
    def width(self) -> int:
        return int(self.checkpoint.load("AutoConfig").hidden_size)

    def token_ids(self, name: str) -> list[int]:
        """Tokenise a name, with no marks at either end."""
        ids = self.preprocessor.encode(name[:NAME_CHARACTERS], add_special_tokens=False)
        return list(ids[:NAME_TOKENS])

    def means(self, names: Sequence[str]) -> Floats:
        """Give the mean over each name's tokens, as [names, width]."""
        means = {name: states.mean(axis=0, dtype=np.float32) for name, states in self._each(names)}
        return np.array([means[name] for name in names], np.float16).reshape(-1, self.width)

    def tokens(self, names: Sequence[str], count: int) -> Floats:
        """Give each name's first tokens and then zeros, as [names, count, width]."""
        firsts = {name: states[:count] for name, states in self._each(names)}
        tokens = np.zeros((len(names), count, self.width), np.float16)
        for row, name in zip(tokens, names, strict=True):
            row[: len(firsts[name])] = firsts[name]
        return tokens

    def _each(self, names: Sequence[str]) -> Iterator[tuple[str, Array]]:
        distinct = _shortest_first(set(names))
        encoded = track(self.encode(distinct), "Encoding names", len(distinct))
        return zip(distinct, encoded, strict=True)

    def _inputs(self, content: str) -> Array:
        marks = self.preprocessor
        return np.array([[marks.cls_token_id, *self.token_ids(content), marks.sep_token_id]])


class SentenceEncoder(_Bert):
    """Gives one vector for a short text, in any language."""

    recipe, batch_size, caches_each = "sentences 1", 2048, False

    def forward(self, model: Any, inputs: Tensor) -> Tensor:
        return super().forward(model, inputs).mean(1)

    def vectors(self, texts: Sequence[str]) -> Floats:
        """Embed one text or more, as [texts, width] at unit length."""
        if len(self._remembered) > MAX_REMEMBERED:
            self._remembered.clear()
        if new := _shortest_first(set(texts) - self._remembered.keys()):
            # One entry for them all: a file for each text would cost as much as encoding it.
            [vectors] = self._cache.get_or_compute(
                [content_key(self._model_key, *new)],
                lambda _: [np.array([*track(self.encode(new), "Reading texts", len(new))])],
            )
            self._remembered.update(zip(new, vectors, strict=True))
        return unit(np.array([self._remembered[text] for text in texts], np.float32))

    def word_rank(self, word: str) -> int | None:
        """Give a word's place in the vocabulary, where common words come first."""
        rank: int | None = self.preprocessor.token_to_id(self._word_mark + word)
        return rank

    @cached_property
    def _remembered(self) -> dict[str, Array]:
        return {}

    @cached_property
    def preprocessor(self) -> Tokenizer:
        """The tokenizer, loaded without transformers, whose import takes seconds."""
        file, name = self.checkpoint.folder / "tokenizer.json", self.checkpoint.name
        try:
            tokenizer = Tokenizer.from_file(str(file))
        except Exception as error:  # The library raises no other kind.
            raise PlacekindError(f"Cannot load the model {name}: {error}") from error
        tokenizer.no_padding()
        tokenizer.enable_truncation(SENTENCE_TOKENS)
        tokenizer.encode_special_tokens = True  # A post that says "</s>" means those characters.
        return tokenizer

    @cached_property
    def _word_mark(self) -> str:
        return next((mark for mark in "▁Ġ" if self.preprocessor.token_to_id(mark + "the")), "")

    def _inputs(self, content: str) -> Array:
        return np.array([self.preprocessor.encode(content[:SENTENCE_CHARACTERS]).ids])


def _shortest_first(texts: set[str]) -> list[str]:
    """Sort texts so that a batch has few different lengths, and is the same in every run."""
    return sorted(texts, key=lambda text: (len(text), text))
