"""GeoBERT (M3PA, section 3.3): BERT over a place's name and its neighbours', and where they are."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding, linear, pad

from placekind.arrays import Array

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


class Layers(nn.Module):
    """BERT from the tokens' embeddings on. It adds the embeddings of their order itself."""

    def __init__(self, bert: Any) -> None:
        super().__init__()
        self.bert = bert

    def forward(self, tokens: Tensor, bias: Tensor) -> Tensor:
        output = self.bert(inputs_embeds=tokens, attention_mask=bias[:, None])
        states: Tensor = output.last_hidden_state
        return states


class GeoBert(nn.Module):
    """`counts` says how often each token of the vocabulary stands in the training names.

    Only those tokens' embeddings are trained and predicted. They are a few thousand, and a
    multilingual vocabulary would take longer than all the layers together.
    """

    def __init__(self, bert: Any, tokenizer: Any, counts: Tensor) -> None:
        super().__init__()
        self.bert, self.tokenizer = bert, tokenizer
        self.pretrained = bert.get_input_embeddings().requires_grad_(False)
        self.width: int = self.pretrained.embedding_dim
        self.longest: int = bert.config.max_position_embeddings - 2  # RoBERTa counts from 2.
        self.seen = nn.Buffer(counts.nonzero()[:, 0])
        self.slots = nn.Buffer((counts > 0).cumsum(0) * (counts > 0))  # 0 for an unseen token.
        self.token_changes = nn.Parameter(torch.zeros(1 + len(self.seen), self.width))
        self.token_bias = nn.Parameter(counts[counts > 0].float().log())
        self.geography = GeoEmbedding(self.width)
        self.gates = nn.Parameter(torch.tensor([GEOGRAPHY_GAIN, OTHER_PLACE_PENALTY]) / GATE_PACE)

    def train(self, mode: bool = True) -> Self:
        """Train without dropout. It takes a third of a CPU's time, and masking is noise enough."""
        return super().train(False)

    def sentences(self, names: Tensor, metres: Tensor) -> Sentences:
        """Lay out token ids, [sentences, places, tokens], padded with -1 and the target first."""
        names = names.long().clone()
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

    def represent(self, sentences: Sentences, layers: Callable[..., Array]) -> Array:
        """Give E_textual, the mean over the target's tokens. `layers` runs a frozen `Layers`."""
        states = layers(*(tensor.detach().cpu().numpy() for tensor in self.inputs(sentences)))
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
        states = Layers(self.bert)(*self.inputs(sentences._replace(ids=shown)))[masked]
        vocabulary = self.pretrained(self.seen) + self.token_changes[1:]
        logits = linear(states, vocabulary, self.token_bias).float()
        losses = cross_entropy(logits, self.slots[sentences.ids[masked]] - 1, reduction="sum")
        return losses / max(len(logits), 1)
