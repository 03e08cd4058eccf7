"""BERT and its relatives, for short texts such as names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn

from placekind.arrays import Array, Floats, Ints
from placekind.encoders.checkpoint import Checkpoint
from placekind.encoders.pretrained import Encoder, OneOutput
from placekind.errors import PlacekindError
from placekind.progress import track

FILES = ("tokenizer_config.json",)
MAX_TOKENS, MAX_CHARACTERS = 30, 200


def load_bert(checkpoint: Checkpoint) -> Any:
    model = checkpoint.load("AutoModel", dtype=torch.float32, use_safetensors=True)
    if not hasattr(getattr(model, "embeddings", None), "word_embeddings"):
        raise PlacekindError(
            f"{checkpoint.name} is a {model.config.model_type} model. The backbone for names must "
            "be of BERT's kind, as google-bert/bert-base-multilingual-cased is."
        )
    return model


class BertEncoder(Encoder[str]):
    """Gives a vector for each token. Texts run beside others of their length, with no padding."""

    recipe = "bert tokens 1"
    items_per_photo = 64

    @cached_property
    def tokenizer(self) -> Any:
        return self.checkpoint.load("AutoTokenizer")

    @cached_property
    def width(self) -> int:
        return int(self.checkpoint.load("AutoConfig").hidden_size)

    def network(self) -> nn.Module:
        return OneOutput(load_bert(self.checkpoint), lambda output: output.last_hidden_state)

    def token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Tokenise texts, with no marks at either end. A name that says "[SEP]" means that text."""
        with self._loading:  # A tokenizer must not be loaded, or set up, by two threads at once.
            cut = [text[:MAX_CHARACTERS] for text in texts] or [""]
            found = self.tokenizer(cut, add_special_tokens=False, split_special_tokens=True)
        return [ids[:MAX_TOKENS] for ids in found["input_ids"]][: len(texts)]

    def means(self, texts: Sequence[str]) -> Floats:
        """Give the mean over each text's tokens, as [texts, width]."""
        means = np.zeros((len(texts), self.width), np.float16)
        for rows, states in self._each(texts):
            means[rows] = states.mean(axis=0, dtype=np.float32)
        return means

    def tokens(self, texts: Sequence[str], count: int) -> Floats:
        """Give each text's first tokens and then zeros, as [texts, count, width]."""
        tokens = np.zeros((len(texts), count, self.width), np.float16)
        for rows, states in self._each(texts):
            tokens[rows, : len(states)] = states[:count]
        return tokens

    def sequences(self, texts: Sequence[str]) -> tuple[Floats, Ints, Ints]:
        """Every distinct text's tokens, end to end, and each text's start and length in them."""
        states, end = [np.zeros((0, self.width), np.float16)], 0
        starts, lengths = np.zeros((2, len(texts)), int)
        for rows, features in self._each(texts):
            states.append(features)
            starts[rows], lengths[rows], end = end, len(features), end + len(features)
        return np.concatenate(states), starts, lengths

    def _each(self, texts: Sequence[str]) -> Iterator[tuple[list[int], Array]]:
        """Each distinct text's rows and features, the shortest first."""
        rows = defaultdict(list)
        for row, text in enumerate(texts):
            rows[text].append(row)
        distinct = sorted(rows, key=lambda text: (len(text), text))
        encoded = track(self.encode(distinct), "Encoding names", len(distinct))
        return (
            (rows[text], np.asarray(features))
            for text, features in zip(distinct, encoded, strict=True)
        )

    def _content(self, item: str) -> str:
        return item

    def _inputs(self, content: str) -> Array:
        [ids] = self.token_ids([content])
        return np.array([[self.tokenizer.cls_token_id, *ids, self.tokenizer.sep_token_id]])
