"""A sentence encoder: one vector for a short text, in any language."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from tokenizers import Tokenizer
from torch import nn

from placekind.arrays import Array, Floats, unit
from placekind.encoders.bert import load_bert
from placekind.encoders.cache import content_key
from placekind.encoders.pretrained import Encoder, OneOutput
from placekind.errors import PlacekindError
from placekind.progress import track

FILES = ("tokenizer.json",)
MAX_TOKENS, MAX_CHARACTERS = 40, 400
MAX_REMEMBERED = 100_000


class SentenceEncoder(Encoder[str]):
    """Texts run beside others of their length, with no padding."""

    recipe = "sentences 1"
    items_per_photo, caches_each = 256, False

    def network(self) -> nn.Module:
        return OneOutput(load_bert(self.checkpoint), lambda out: out.last_hidden_state.mean(1))

    def vectors(self, texts: Sequence[str]) -> Floats:
        """Embed one text or more, as [texts, width] at unit length."""
        if len(self._remembered) > MAX_REMEMBERED:
            self._remembered.clear()
        if new := sorted(set(texts) - self._remembered.keys(), key=lambda text: (len(text), text)):
            # One entry for them all: a file for each text would cost as much as encoding it.
            [vectors] = self._cache.get_or_compute(
                [content_key(self._model_key, *new)],
                lambda _: [np.array([*track(self.encode(new), "Reading texts", len(new))])],
            )
            self._remembered.update(zip(new, vectors, strict=True))
        return unit(np.array([self._remembered[text] for text in texts], np.float32))

    def word_rank(self, word: str) -> int | None:
        """Give a word's place in the vocabulary, where common words come first."""
        rank: int | None = self._tokenizer.token_to_id(self._word_mark + word)
        return rank

    @cached_property
    def _remembered(self) -> dict[str, Array]:
        return {}

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        """The tokenizer, loaded without transformers, whose import takes seconds."""
        file, name = self.checkpoint.folder / FILES[0], self.checkpoint.name
        try:
            tokenizer = Tokenizer.from_file(str(file))
        except Exception as error:  # The library raises no other kind.
            raise PlacekindError(f"Cannot load the model {name}: {error}") from error
        tokenizer.no_padding()
        tokenizer.enable_truncation(MAX_TOKENS)
        tokenizer.encode_special_tokens = True  # A post that says "</s>" means those characters.
        return tokenizer

    @cached_property
    def _word_mark(self) -> str:
        return next((mark for mark in "▁Ġ" if self._tokenizer.token_to_id(mark + "the")), "")

    def _load_preprocessor(self) -> None:
        _ = self._tokenizer

    def _content(self, item: str) -> str:
        return item[:MAX_CHARACTERS]

    def _inputs(self, content: str) -> Array:
        return np.array([self._tokenizer.encode(content).ids])
