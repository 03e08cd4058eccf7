"""M3PA's textual view: GeoBERT, pretrained on the training places and then frozen."""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import polars as pl
import torch
from torch import Tensor

from placekind.arrays import Array, Arrays, Floats, Ints, prefixed, under
from placekind.encoders.cache import content_key
from placekind.encoders.runtime import Runner
from placekind.geo.neighbours import NeighbourIndex
from placekind.learning.device import (
    learned_weights,
    mixed_precision,
    seeded,
    set_learned_weights,
)
from placekind.learning.schedule import Schedule
from placekind.learning.snapshots import Snapshots
from placekind.learning.training import train
from placekind.places.data import Places
from placekind.places.m3pa.geobert import GeoBert, Layers, Sentences
from placekind.places.nearby import Near
from placekind.places.views import NearbyView, VectorEncoder, ViewEncoder, layout
from placekind.progress import track

# Part of every cache key. Change it whenever the network or its training changes.
RECIPE = "geobert 3"
NAME_TOKENS = 24
CPU_BATCH, CUDA_BATCH = 16, 128


class GeoBertView(NearbyView):
    def encoder(self) -> ViewEncoder:
        return VectorEncoder(self._network.width)

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        checkpoint, weights = self.context.backbones.bert.checkpoint, under("weights", arrays)
        checkpoint.check(arrays["backbone"])
        self._network = self._new_network(arrays["names"])
        set_learned_weights(self._network, weights)
        self._key = content_key(RECIPE, checkpoint.id, *(weights[k] for k in sorted(weights)))
        bert, cache = self._network.bert, self.context.backbones.cache
        # A copy, since a GPU's runner halves the weights that it is given.
        self._layers = Runner(lambda: Layers(deepcopy(bert)), self._key, cache, self.context.device)

    def _learn(self, places: Places, labels: Ints) -> Arrays:
        context, names, everyone = self.context, self._tokens(places.names), np.arange(len(places))
        index, checkpoint = NeighbourIndex(places.points), context.backbones.bert.checkpoint
        rows, _ = index.nearest(places.points, self.count, self.radius, everyone)
        metres = layout(places.points, places.points, rows)
        schedule = Schedule(context.pretrain_epochs, 16, 5e-5, weight_decay=0.01, max_grad_norm=1)
        key = content_key(
            RECIPE, checkpoint.id, repr((schedule, context.seed)), names, rows, metres
        )

        def loss(batch: Ints) -> Tensor:
            sentences = self._sentences(network, names[batch], names, rows[batch], metres[batch])
            with mixed_precision(context.device):
                return network.loss(sentences)

        with seeded(context.seed, context.device):
            network, snapshots = self._new_network(names), Snapshots(context.backbones.cache, key)
            lengths = _lengths(names, names, rows)
            train(network, loss, everyone, schedule, "Pretraining GeoBERT", lengths, snapshots)
        weights = prefixed("weights", learned_weights(network))
        return {"names": names, "backbone": checkpoint.fingerprint, **weights}

    def _describe(self, places: Places, near: Near) -> Arrays:
        targets, labelled, device = (
            self._tokens(places.names),
            self._stored["names"],
            self.context.device,
        )
        metres = layout(places.points, self._stored["points"], near.rows)
        # Shortest first, so that a batch holds little padding.
        order = np.argsort(_lengths(targets, labelled, near.rows), kind="stable")

        @torch.inference_mode()
        def represent(batch: Ints) -> Array:
            inputs = self._sentences(
                self._network, targets[batch], labelled, near.rows[batch], metres[batch]
            )
            return self._network.represent(inputs, self._layers).astype(np.float16)

        def compute(missing: list[int]) -> Iterator[Array]:
            size = CUDA_BATCH if device.type == "cuda" else CPU_BATCH
            batches = [order[missing[at : at + size]] for at in range(0, len(missing), size)]
            for vectors in track(map(represent, batches), "Reading names", len(batches)):
                yield from vectors

        keys = [
            content_key(self._key, targets[at], _names_at(labelled, near.rows[at]), metres[at])
            for at in order
        ]
        vectors = np.zeros((len(places), self._network.width), np.float16)
        found = self.context.backbones.cache.get_or_compute(keys, compute)
        vectors[order] = np.reshape(found, vectors.shape)
        return {"vector": vectors, "present": np.column_stack([places.has_name, near.is_usual])}

    def _new_network(self, names: Ints) -> GeoBert:
        from placekind.encoders.bert import load_bert  # Needs the optional libraries.

        encoder = self.context.backbones.bert
        bert = load_bert(encoder.checkpoint)
        counts = np.bincount(names[names >= 0], minlength=bert.config.vocab_size)
        return (
            GeoBert(bert, encoder.tokenizer, torch.from_numpy(counts))
            .to(self.context.device)
            .eval()
        )

    def _tokens(self, names: pl.Series) -> Ints:
        tokens = np.full((len(names), NAME_TOKENS), -1, np.int32)
        for row, ids in zip(
            tokens, self.context.backbones.bert.token_ids(names.to_list()), strict=True
        ):
            row[: len(ids)] = ids[:NAME_TOKENS]
        return tokens

    def _sentences(
        self, network: GeoBert, targets: Ints, labelled: Ints, rows: Ints, metres: Floats
    ) -> Sentences:
        names = np.concatenate([targets[:, None], _names_at(labelled, rows)], axis=1)
        return network.sentences(
            *(torch.from_numpy(a).to(self.context.device) for a in (names, metres))
        )


def _names_at(labelled: Ints, rows: Ints) -> Ints:
    return np.where(rows[..., None] >= 0, labelled[rows], -1)


def _lengths(targets: Ints, labelled: Ints, rows: Ints) -> Ints:
    lengths: Ints = (targets >= 0).sum(axis=1) + np.append((labelled >= 0).sum(axis=1) + 1, 0)[
        rows
    ].sum(1)
    return lengths
