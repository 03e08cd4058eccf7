"""Train a world model on labelled places."""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import Any

import numpy as np
import polars as pl
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from placekind.arrays import Arrays, Floats, Ints, pack_json
from placekind.encoders.ngrams import KIND_MASK, MAX_NAME_LENGTH, WHOLE, WORD, ngrams, prepare
from placekind.encoders.tfidf import Vocabulary
from placekind.geo.points import to_points
from placekind.kernels import compiled
from placekind.knowledge.corpus import LABEL, TERMS, Corpus
from placekind.knowledge.terms import concepts
from placekind.knowledge.world import (
    CELL_COUNTS,
    KEY_BITS,
    OTHERS,
    WIDTH,
    World,
    keys_of,
    name_vectors,
    quantised,
    vocabulary_of,
)
from placekind.learning import model_folder
from placekind.learning.calibration import MIN_ROWS, UNCHANGED, clipped_logit, fit_logistic
from placekind.learning.device import mixed_precision, seeded, to_arrays
from placekind.learning.linear import fit_blend
from placekind.learning.softmax import softmax
from placekind.outputs import writing
from placekind.parallel import ahead, single_threaded
from placekind.progress import Quiet, log, track
from placekind.tables.chunks import ROWS_PER_CHUNK
from placekind.tables.columns import Columns, find_columns
from placekind.tables.labels import PATH_MARK
from placekind.tables.places import read_places
from placekind.tables.rows import Source
from placekind.tables.values import clean_text

MAX_NGRAMS, CELL_WIDTH, HIDDEN, NARROW = 1_040_000, 32, 320, 80
MIN_NAMES = 3  # An n-gram is kept only if this many different names have it.
BRAND_NAMES = 30  # A brand counts as this many.
BATCH, MIN_STEPS = 512, 300
RATE, EMBEDDING_RATE, NGRAM_DROPOUT = 0.002, 0.3, 0.4
DROPOUT, CELL_DROPOUT, WEIGHT_DECAY = 0.2, 0.3, 0.03
FIRST_SQUARES = 0.1  # Adagrad starts as if it had seen this much, so rare n-grams learn little.
# A kind has at least this much of its share on the street: in the world, and in any source.
STREET_SHARE, MIN_STREET_SHARE = 0.4, 0.003
MIN_GIVEN_SHARE = 0.03  # Spread evenly over the categories, so that none is ruled out.
LABEL_TYPES = dict.fromkeys(LABEL, pl.String)


class _Output(nn.Module):
    """One taxonomy's logits. A category's vector is the sum of its own and its parents'."""

    def __init__(self, categories: list[str]) -> None:
        super().__init__()
        paths = [category.split(PATH_MARK) for category in categories]
        lineages = [[tuple(path[: n + 1]) for n in range(len(path))] for path in paths]
        nodes = {node: n for n, node in enumerate(dict.fromkeys(chain.from_iterable(lineages)))}
        self.nodes = torch.tensor([nodes[node] for lineage in lineages for node in lineage])
        self.owners = torch.tensor([n for n, lineage in enumerate(lineages) for _ in lineage])
        self.vectors = nn.Parameter(torch.randn(len(nodes), NARROW) * 0.03)
        self.bias = nn.Parameter(torch.zeros(len(categories)))

    @property
    def weight(self) -> Tensor:
        parts = self.vectors.index_select(0, self.nodes)
        return torch.zeros(len(self.bias), NARROW).index_add(0, self.owners, parts)


class _Network(nn.Module):
    def __init__(self, taxonomies: list[list[str]]) -> None:
        super().__init__()
        self.cells = nn.Parameter(torch.zeros(1 + sum(CELL_COUNTS), CELL_WIDTH))
        self.hidden = nn.Linear(WIDTH + CELL_WIDTH, HIDDEN)
        self.narrow = nn.Linear(HIDDEN + WIDTH, NARROW, bias=False)
        self.outputs = nn.ModuleList(map(_Output, taxonomies))
        # Drawing a mask for each batch would take as long as the layers do.
        self.masks = (torch.rand(16 * BATCH, HIDDEN + WIDTH) > DROPOUT) / (1 - DROPOUT)

    def forward(self, names: Tensor, cells: Tensor, output: _Output) -> Tensor:
        # Most of the world's small cells have no training rows, so the model must do without them.
        cells = cells * (torch.rand(cells.shape) > CELL_DROPOUT)
        where = self.cells.index_select(0, cells.flatten()).view(*cells.shape, -1)
        where = (where * (cells > 0)[..., None]).sum(1)
        last = torch.cat([self.hidden(torch.cat([names, where], 1)).relu(), names], 1)
        first = int(torch.randint(len(self.masks) - BATCH, ()))
        embeddings = self.narrow(last * self.masks[first : first + len(last)])
        return nn.functional.linear(embeddings, output.weight, output.bias)


def pretrain(
    files: str | Path | Source | Sequence[str | Path | Source],
    output: str | Path,
    columns: Columns | None = None,
    *,
    source_column: str | None = None,
    taxonomy_column: str | None = None,
    terms: pl.DataFrame | None = None,
    shares: pl.DataFrame | None = None,
    level: int | None = None,
    epochs: int = 3,
    seed: int = 0,
) -> None:
    """Train a world model, which `PlaceClassifier(world=output)` then uses.

    Args:
        files: Labelled tables of any size. Each is read once, in chunks.
        output: The folder to write.
        columns: The headers of columns that have unusual ones.
        source_column: A column that says how each row was collected, if that differs. A kind that
            one source leaves out is then not taken to be rare everywhere.
        taxonomy_column: A column that names each label's taxonomy, if there are several. The model
            gets an output for each, and answers in the largest unless it is given a list.
        terms: Texts that stand for categories, such as their titles: a `taxonomy`, a `category`,
            its `text`, and how many `repeats` of it each pass has.
        shares: How common categories are, if the places are no fair sample: a `taxonomy`, a
            `category` and its `share`.
        level: Cut labels such as "A > B > C" off after this many levels.
        epochs: Passes over the rows. A small table gets more.
        seed: The same seed gives the same result.
    """
    listed = [files] if isinstance(files, str | Path | Source) else files
    sources = [f if isinstance(f, Source) else Source.of(f, columns) for f in listed]
    model_folder.check_replaceable(output := Path(output), "world")
    if terms is None:
        terms = pl.DataFrame(schema=LABEL_TYPES | {"text": pl.String, "repeats": pl.Int64})
    if shares is None:
        shares = pl.DataFrame(schema=LABEL_TYPES | {"share": pl.Float64})
    # The file has no name, so a run that is killed leaves none of the places behind.
    with writing(Path(gettempdir())), TemporaryFile() as scratch:
        headers = {"source": source_column, "taxonomy": taxonomy_column}
        chunks = (_clean_chunks(source, headers, level) for source in sources)
        corpus = Corpus(chain.from_iterable(chunks), terms, scratch)
        log.info(f"{len(corpus.labels):,} kinds, and {corpus.rows:,} places to learn from.")
        with seeded(seed, torch.device("cpu")), single_threaded():
            arrays = _train(corpus, shares, epochs, np.random.default_rng(seed))
        arrays |= _calibration(World(arrays), corpus.held_out()) | corpus.seen()
    model_folder.write_model(output, {"kind": "world", "rows": corpus.rows}, arrays)


def _clean_chunks(
    source: Source, headers: dict[str, str | None], level: int | None
) -> Iterator[pl.DataFrame]:
    """Yield clean places with a column for each of the `headers`, blank if it names none."""
    tables, count = source.chunks(ROWS_PER_CHUNK)
    for number, table in enumerate(track(tables, f"Reading {source.file.name}", count)):
        with Quiet() if number else nullcontext():
            rows = read_places(source.opened(table, number > 0), source.columns, level)
        more = {
            role: clean_text(find_columns(table, ["id"], {"id": header})["id"])
            if header
            else pl.lit("")
            for role, header in headers.items()
        }
        yield rows.with_columns(
            category=rows.get_column("category", default=pl.lit(None, pl.String)),
            **more,
        )


def _calibration(world: World, held_out: pl.DataFrame) -> Arrays:
    """Fit the main output's temperature and the calibrator's weights, given enough rows."""
    if len(held_out) < MIN_ROWS:
        return {}
    points = to_points(held_out["lon"].to_numpy(), held_out["lat"].to_numpy())
    numbers = range(len(world.kinds))
    truth = held_out["category"].replace_strict(world.kinds, numbers, default=-1).to_numpy()
    scores = world.logits(world.embed_texts(held_out["name"], points))
    # A small model is so sure of itself that the calibrator could not tell its answers apart.
    [scale] = fit_blend(scores[truth >= 0, None], truth[truth >= 0], np.ones(1), penalty=1)
    layer = {key: scale * world.arrays[key] for key in ("output.weight", "output.bias")}
    probabilities = softmax(scale * scores)
    correct = probabilities.argmax(axis=1) == truth
    logits = clipped_logit(probabilities.max(axis=1))
    features = np.column_stack([np.ones_like(logits), logits, 0 * logits])
    bias, slope, _ = fit_logistic(features, correct, np.array(UNCHANGED), [1, 1, 1])
    # Where other evidence joins in, the confidence rests on both probabilities alike.
    return layer | {"calibration": np.array([bias, slope, slope / 2])}


def _common_ngrams(corpus: Corpus) -> Arrays:
    """Never a place's whole name. Brands are open data, and theirs are always kept."""
    counts, names = np.zeros(2**KEY_BITS, np.uint32), 0
    for batch in chain(corpus.names(), [corpus.terms] * 2):
        grams, names = ngrams(prepare(batch, MAX_NAME_LENGTH)), names + len(batch)
        np.add.at(counts, keys_of(grams)[grams.hashes & KIND_MASK != WHOLE], np.uint32(1))
    grams = ngrams(prepare(corpus.brands, MAX_NAME_LENGTH))
    counts[keys_of(grams)[np.isin(grams.hashes & KIND_MASK, [WORD, WHOLE])]] += BRAND_NAMES
    keys = np.flatnonzero(counts >= MIN_NAMES)
    keys = keys[np.argsort(-counts[keys].astype(np.int64), kind="stable")[:MAX_NGRAMS]]
    return {
        "keys": keys.astype(np.uint32),
        "idf": (np.log(names / counts[keys]) + 1).astype(np.float16),
    }


def _mixes(corpus: Corpus, taxonomy: str, shares: pl.DataFrame) -> Floats:
    """Return each category's log share in each group and, as a last row, in the world.

    Training adds its group's to a row's logits, so what a source leaves out does not count against
    a category. Predicting adds the world's, which has some of what the smaller sources saw.
    """
    labels = corpus.labels.filter(taxonomy=taxonomy)
    counts = corpus.counts[:, labels["label"]]
    sizes = counts.sum(axis=1) * (corpus.groups["source"] != TERMS).to_numpy()
    by_group, main = counts / counts.sum(axis=1, keepdims=True).clip(min=1), sizes.argmax()
    given = labels.join(shares, LABEL, "left", maintain_order="left")["share"].fill_null(0)
    if given.sum():
        street = world = given.to_numpy() / given.sum() + MIN_GIVEN_SHARE / len(given)
    else:
        common = dict(concepts().select("concept", "commonness").rows())
        guessed = np.array([common.get(kind, 1) for kind in labels["category"]], float)
        street = guessed / guessed.sum()
        # A source with few categories was filtered, and says little about the street.
        weights = (counts > 0).sum(axis=1) ** 2.0 * (sizes > 0) * (np.arange(len(sizes)) != main)
        if weights.any():
            street = (street + weights @ by_group / weights.sum()) / 2
        world = np.maximum(by_group[main], STREET_SHARE * street)
    return np.asarray(
        np.log(np.vstack([by_group + MIN_STREET_SHARE * street, world / world.sum()]))
    )


def _batches(
    corpus: Corpus, vocabulary: Vocabulary, rng: np.random.Generator
) -> Iterator[list[tuple[str, pl.DataFrame, csr_array]]]:
    """Yield each shard as shuffled batches of one taxonomy, with their names' vectors."""
    for rows in corpus.epoch(rng):
        batches = []
        for (taxonomy,), part in rows.group_by("taxonomy", maintain_order=True):
            vectors = name_vectors(vocabulary, ngrams(prepare(part["name"], MAX_NAME_LENGTH)))
            is_kept = rng.random(vectors.nnz, np.float32) > NGRAM_DROPOUT
            vectors.data *= is_kept / np.float32(1 - NGRAM_DROPOUT)
            vectors.eliminate_zeros()
            batches += [
                (taxonomy, part[first : first + BATCH], vectors[first : first + BATCH])
                for first in range(0, len(part), BATCH)
            ]
        yield [batches[number] for number in rng.permutation(len(batches))]


def _train(corpus: Corpus, shares: pl.DataFrame, epochs: int, rng: np.random.Generator) -> Arrays:
    arrays = _common_ngrams(corpus)
    labels = {key: rows for (key,), rows in corpus.labels.group_by("taxonomy", maintain_order=True)}
    network = _Network([rows["category"].to_list() for rows in labels.values()])
    outputs: dict[str, Any] = dict(zip(labels, network.outputs, strict=True))
    mixes = {key: torch.tensor(_mixes(corpus, key, shares)).float() for key in labels}
    embeddings = rng.standard_normal((len(arrays["keys"]), WIDTH), np.float32) / 100
    squares = np.full(len(embeddings), FIRST_SQUARES, np.float32)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    epochs = max(epochs, math.ceil(MIN_STEPS * BATCH / corpus.counts.sum()))
    total, done, vocabulary = epochs * corpus.counts.sum(), 0, vocabulary_of(**arrays)
    shards = (shard for _ in range(epochs) for shard in _batches(corpus, vocabulary, rng))
    tracked = track(ahead(shards), "Learning the world", epochs * corpus.shards)
    for taxonomy, rows, vectors in chain.from_iterable(tracked):
        done += len(rows)
        pace = max(min(done / total / 0.02, 1 - done / total), 0.01)
        optimiser.param_groups[0]["lr"] = RATE * pace
        cells, wanted, groups = (
            torch.tensor(rows[c].to_numpy()).long() for c in ("cells", "label", "group")
        )
        # A brand must be sure in the world's mix, however usual its category is in its source.
        groups[torch.tensor(rows["is_brand"].to_numpy())] = len(corpus.groups)
        parts = vectors.data, vectors.indices, vectors.indptr
        names = torch.from_numpy(_summed(*parts, embeddings)).requires_grad_()
        with mixed_precision(names.device):
            logits = network(names, cells, outputs[taxonomy])
        # The gradient of the cross-entropy, written out, spares several passes over the logits.
        errors = mixes[taxonomy].index_select(0, groups).add_(logits.detach()).softmax(1)
        errors[torch.arange(len(rows)), wanted - labels[taxonomy]["label"][0]] -= 1
        optimiser.zero_grad()
        logits.backward(errors.to(logits.dtype))
        optimiser.step()
        assert names.grad is not None
        _adagrad(*parts, names.grad.numpy(), embeddings, squares, EMBEDDING_RATE * pace)
    layers = {
        "cells": network.cells,
        "hidden.weight": network.hidden.weight,
        "hidden.bias": network.hidden.bias,
        "narrow": network.narrow.weight,
    }
    for taxonomy, output in outputs.items():
        prefix = "" if taxonomy == corpus.main_taxonomy else f"{OTHERS}.{taxonomy}."
        arrays[f"{prefix}kinds"] = pack_json(labels[taxonomy]["category"].to_list())
        layers[f"{prefix}output.weight"] = output.weight
        layers[f"{prefix}output.bias"] = output.bias + mixes[taxonomy][-1]
    return arrays | quantised(embeddings) | to_arrays(layers)


@compiled
def _summed(values: Floats, grams: Ints, starts: Ints, embeddings: Floats) -> Floats:
    sums = np.zeros((len(starts) - 1, embeddings.shape[1]), np.float32)
    for row in range(len(sums)):
        for at in range(starts[row], starts[row + 1]):
            value, own = values[at], embeddings[grams[at]]
            for n in range(len(own)):
                sums[row, n] += value * own[n]
    return sums


@compiled
def _adagrad(
    values: Floats,
    grams: Ints,
    starts: Ints,
    gradients: Floats,
    embeddings: Floats,
    squares: Floats,
    rate: float,
) -> None:
    """In place, with one sum of squares for each n-gram."""
    for row in range(len(gradients)):
        gradient = gradients[row]
        square = (gradient * gradient).mean()
        for at in range(starts[row], starts[row + 1]):
            value, own = values[at], embeddings[grams[at]]
            squares[grams[at]] += value * value * square
            step = np.float32(rate) * value / np.sqrt(squares[grams[at]])
            for n in range(len(own)):
                own[n] -= step * gradient[n]
