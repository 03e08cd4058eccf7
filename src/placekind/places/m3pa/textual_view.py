"""M3PA's textual view (section 3.3): BERT over the names and positions of neighbouring places."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding, linear, pad

from placekind.arrays import Array, Arrays, Floats, Ints, prefixed, under
from placekind.encoders.cache import content_key
from placekind.encoders.runtime import Run, Runner
from placekind.geo.neighbours import NeighbourIndex
from placekind.learning.device import learned_weights, mixed_precision, seeded, set_learned_weights
from placekind.learning.schedule import Schedule
from placekind.learning.training import Snapshots, train
from placekind.places.data import Places
from placekind.places.nearby import Near
from placekind.places.views import NearbyView, layout
from placekind.progress import track

# Part of every cache key. Change it whenever the network or its training changes.
RECIPE = "geobert 4"
NAME_TOKENS = 24
CPU_BATCH, CUDA_BATCH = 16, 128
KERNEL_METRES = 100.0  # The paper's gamma.
FAR_AWAY_METRES = 3_000.0  # Where separators stand, which is farther than any neighbour.
MASKED_SHARE = 0.15
# Two gates that the paper lacks, where they start. Its sum of embeddings and its free attention
# scramble a pretrained model, which takes a large table to recover from.
GEOGRAPHY_GAIN, OTHER_PLACE_PENALTY = 0.2, 3.0
GATE_PACE = 20.0  # They must be able to move far, at a learning rate meant for BERT's weights.
SEPARATOR, PADDING = -1, -2


class GeoEmbedding(nn.Module):
    """Learnable Fourier features. Two of them have the dot product exp(-d² / 2 KERNEL_METRES²).

    Positions are metres from the target place, so that a model moves between cities, and float32
    loses nothing.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.frequencies = nn.Parameter(torch.randn(width // 2, 2))

    def forward(self, metres: Tensor) -> Tensor:
        # Not a matrix product, which mixed precision would round to a few bits.
        phases = (metres[..., None, :] / KERNEL_METRES * self.frequencies).sum(-1)
        waves: Tensor = torch.cat([phases.cos(), phases.sin()], -1) / len(self.frequencies) ** 0.5
        return waves


class Sentences(NamedTuple):
    """Tokens laid out as "[CLS] name [SEP] neighbour [SEP] ...", [sentences, tokens]."""

    ids: Tensor
    owners: Tensor  # 0 for the target's tokens, j for neighbour j's, SEPARATOR or PADDING.
    metres: Tensor  # [sentences, tokens, 2]


def layers(bert: Any, tokens: Tensor, bias: Tensor) -> Any:
    """Run BERT from the tokens' embeddings on. It adds the embeddings of their order itself."""
    return bert(inputs_embeds=tokens, attention_mask=bias[:, None]).last_hidden_state


class GeoBert(nn.Module):
    """BERT with a geographic embedding. `names` holds the token ids of the training names.

    Only those tokens' embeddings are trained and predicted. They are a few thousand, and a
    multilingual vocabulary would take longer than all the layers together.
    """

    def __init__(self, bert: Any, tokenizer: Any, names: Ints) -> None:
        super().__init__()
        self.bert, self.tokenizer = bert, tokenizer
        self.pretrained = bert.get_input_embeddings().requires_grad_(False)
        self.width: int = self.pretrained.embedding_dim
        self.longest: int = bert.config.max_position_embeddings - 2  # RoBERTa counts from 2.
        counts = torch.from_numpy(np.bincount(names[names >= 0], minlength=bert.config.vocab_size))
        self.seen = nn.Buffer(counts.nonzero()[:, 0])
        self.slots = nn.Buffer((counts > 0).cumsum(0) * (counts > 0))  # 0 for an unseen token.
        self.token_changes = nn.Parameter(torch.zeros(1 + len(self.seen), self.width))
        self.token_bias = nn.Parameter(counts[counts > 0].float().log())
        self.geography = GeoEmbedding(self.width)
        self.gates = nn.Parameter(torch.tensor([GEOGRAPHY_GAIN, OTHER_PLACE_PENALTY]) / GATE_PACE)

    def sentences(self, token_ids: Ints, offsets: Floats) -> Sentences:
        """Lay out token ids, [sentences, places, tokens], padded with -1 and the target first."""
        names = torch.tensor(token_ids, dtype=torch.long, device=self.seen.device)
        metres = torch.from_numpy(offsets).to(names.device)
        # A target with no name is shown as a masked place.
        names[:, 0, 0] = names[:, 0, 0].where(names[:, 0, 0] >= 0, self.tokenizer.mask_token_id)
        ends = torch.where(names[..., :1] >= 0, self.tokenizer.sep_token_id, -1)
        ids = pad(torch.cat([names, ends], 2).flatten(1), (1, 0), value=self.tokenizer.cls_token_id)
        places = torch.arange(names.shape[1], device=names.device)[:, None].expand_as(names)
        owners = pad(pad(places, (0, 1), value=SEPARATOR).flatten(1), (1, 0), value=SEPARATOR)
        length = min(int((ids >= 0).sum(1).max()), self.longest)
        order = (ids < 0).byte().argsort(dim=1, stable=True)[:, :length]
        ids, owners = ids.gather(1, order), owners.where(ids >= 0, PADDING).gather(1, order)
        at = metres.gather(1, owners.clamp(min=0)[..., None].expand(-1, -1, 2))
        return Sentences(
            ids.clamp(min=0), owners, at.where(owners[..., None] >= 0, FAR_AWAY_METRES)
        )

    def inputs(self, sentences: Sentences) -> tuple[Tensor, Tensor]:
        """Give the layers' inputs: each token's embedding, and a bias on each pair's attention."""
        ids, owners, metres = sentences
        tokens = self.pretrained(ids) + embedding(self.slots[ids], self.token_changes, 0)
        gain, penalty = GATE_PACE * self.gates
        place = owners.cummax(1).values.clamp(min=0)  # A separator goes with the name before it.
        bias = -penalty * (place[:, None] != place[..., None]) - 1e4 * (owners == PADDING)[:, None]
        return tokens + gain * self.geography(metres), bias

    def represent(self, sentences: Sentences, frozen_layers: Run) -> Array:
        """Give E_textual, the mean over the target's tokens."""
        states = frozen_layers(*(x.detach().cpu().numpy() for x in self.inputs(sentences)))
        return np.asarray(states.mean(1, where=(sentences.owners == 0).cpu().numpy()[..., None]))

    def choose_masked(self, sentences: Sentences) -> Tensor:
        """Half of the sentences lose single tokens, and the others lose whole places."""
        owners = sentences.owners
        probabilities = torch.rand(*owners.shape, device=owners.device)
        by_place = torch.rand(len(owners), 1, device=owners.device) < 0.5
        probabilities = torch.where(
            by_place, probabilities.gather(1, owners.clamp(0, owners.shape[1] - 1)), probabilities
        )
        return (probabilities < MASKED_SHARE) & (owners >= 0) & (self.slots[sentences.ids] > 0)

    def loss(self, sentences: Sentences) -> Tensor:
        masked = self.choose_masked(sentences)
        shown = sentences.ids.masked_fill(masked, self.tokenizer.mask_token_id)
        vocabulary = self.pretrained(self.seen) + self.token_changes[1:]
        with mixed_precision(shown.device):
            states = layers(self.bert, *self.inputs(sentences._replace(ids=shown)))
            logits = linear(states[masked], vocabulary, self.token_bias).float()
        losses = cross_entropy(logits, self.slots[sentences.ids[masked]] - 1, reduction="sum")
        return losses / max(len(logits), 1)


class GeoBertView(NearbyView):
    """GeoBERT is pretrained on the training places, and then frozen."""

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        context, weights = self.context, under("weights", arrays)
        checkpoint, cache = context.backbones.bert.checkpoint, context.backbones.cache
        checkpoint.check(arrays["backbone"])
        self._network = network = self._new_network(arrays["names"])
        set_learned_weights(network, weights)
        key = content_key(RECIPE, checkpoint.id, *(weights[name] for name in sorted(weights)))
        # A copy, since on a GPU the runner rounds the weights that it is given.
        self._layers = Runner(lambda: deepcopy(network.bert), layers, key, cache, context.device)
        self.width = network.width

    def _learn(self, places: Places, labels: Ints) -> Arrays:
        context, names, everyone = self.context, self._tokens(places), np.arange(len(places))
        index, checkpoint = NeighbourIndex(places.points), context.backbones.bert.checkpoint
        rows, _ = index.nearest(places.points, self.count, self.radius, everyone)
        ids, metres = _followed(names, names, rows), layout(places.points, places.points, rows)
        schedule = Schedule(context.pretrain_epochs, 16, 5e-5, weight_decay=0.01, max_grad_norm=1)
        key = content_key(RECIPE, checkpoint.id, repr((schedule, context.seed)), ids, metres)

        def loss(batch: Ints) -> Tensor:
            return network.loss(network.sentences(ids[batch], metres[batch]))

        with seeded(context.seed, context.device):
            network, snapshots = self._new_network(names), Snapshots(context.backbones.cache, key)
            # No dropout: it would take a third of a CPU's time, and masking is noise enough.
            doing, lengths = "Pretraining GeoBERT", (ids >= 0).sum((1, 2))
            train(network, loss, everyone, schedule, doing, lengths, snapshots, in_eval_mode=True)
        arrays = super()._learn(places, labels) | prefixed("weights", learned_weights(network))
        return arrays | {"names": names, "backbone": checkpoint.fingerprint}

    def _describe(self, places: Places, near: Near) -> Arrays:
        ids = _followed(self._tokens(places), self._learned["names"], near.rows)
        metres = layout(places.points, self._learned["points"], near.rows)
        size = CUDA_BATCH if self.context.device.type == "cuda" else CPU_BATCH

        def represent(missing: list[int]) -> Iterator[Array]:
            batches = [order[missing[at : at + size]] for at in range(0, len(missing), size)]
            for batch in track(batches, "Reading names", len(batches)):
                sentences = self._network.sentences(ids[batch], metres[batch])
                yield from self._network.represent(sentences, self._layers).astype(np.float16)

        order = np.argsort((ids >= 0).sum((1, 2)), kind="stable")  # So a batch has little padding.
        keys = [content_key(self._layers.key, ids[row], metres[row]) for row in order]
        found = self.context.backbones.cache.get_or_compute(keys, represent)
        vectors = np.array(found, np.float16).reshape(-1, self.width)[np.argsort(order)]
        return {"vector": vectors, "present": np.column_stack([places.has_name, near.is_usual])}

    def _new_network(self, names: Ints) -> GeoBert:
        encoder = self.context.backbones.bert
        return GeoBert(encoder.load(), encoder.preprocessor, names).to(self.context.device).eval()

    def _tokens(self, places: Places) -> Ints:
        tokens = np.full((len(places), NAME_TOKENS), -1, np.int32)
        for row, name in zip(tokens, places.names, strict=True):
            ids = self.context.backbones.bert.token_ids(name)[:NAME_TOKENS]
            row[: len(ids)] = ids
        return tokens


def _followed(targets: Ints, labelled: Ints, rows: Ints) -> Ints:
    """Follow each target's name by its neighbours', as [targets, 1 + neighbours, tokens]."""
    neighbours = np.where(rows[..., None] >= 0, labelled[rows], -1)
    return np.concatenate([targets[:, None], neighbours], axis=1)
