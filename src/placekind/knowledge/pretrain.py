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

from placekind.arrays import Arrays, Floats, Ints, Rows, pack_json
from placekind.encoders.characters import MAX_NAME_LENGTH, prepare
from placekind.encoders.ngrams import KIND_MASK, WHOLE, WORD, ngrams
from placekind.encoders.tfidf import Vocabulary
from placekind.geo.points import to_points
from placekind.kernels import compiled, stop_interpreting
from placekind.kernels.lanes import CACHE_LINE, add_to, aligned_zeros, load, prefetch, total
from placekind.knowledge.corpus import LABEL, Corpus
from placekind.knowledge.loss import Loss
from placekind.knowledge.world import (
    CELL_COUNTS,
    KEY_BITS,
    OTHERS,
    WIDTH,
    World,
    keys_of,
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
BATCH, LARGE_BATCH, LARGE_CORPUS = 512, 1024, 1_000_000  # Large batches are quicker.
MIN_STEPS, WARM_UP, MIN_PACE = 300, 0.02, 0.01
RATE, EMBEDDING_RATE, NGRAM_DROPOUT = 0.003, 0.45, 0.55
DROPOUT, CELL_DROPOUT, WEIGHT_DECAY = 0.1, 0.3, 0.03
EMBEDDING_DEVIATION, OUTPUT_DEVIATION = 0.01, 0.03  # Of their random starts.
FIRST_SQUARES = 0.1  # Adagrad starts as if it had seen this much, so rare n-grams learn little.
LOOKAHEAD = 12  # In n-grams. The processor fetches an embedding so far ahead.


class _Output(nn.Module):
    """One taxonomy's logits. A category's vector is the sum of those along its path."""

    def __init__(self, categories: list[str]) -> None:
        super().__init__()
        paths = [category.split(PATH_MARK) for category in categories]
        lineages = [[tuple(path[: n + 1]) for n in range(len(path))] for path in paths]
        nodes = {node: n for n, node in enumerate(dict.fromkeys(chain.from_iterable(lineages)))}
        self.nodes = torch.tensor([nodes[node] for lineage in lineages for node in lineage])
        self.owners = torch.tensor([n for n, lineage in enumerate(lineages) for _ in lineage])
        self.vectors = nn.Parameter(torch.randn(len(nodes), NARROW) * OUTPUT_DEVIATION)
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
        self.masks = (torch.rand(16 * LARGE_BATCH, HIDDEN + WIDTH) > DROPOUT) / (1 - DROPOUT)

    def forward(self, names: Tensor, cells: Tensor, output: _Output) -> Tensor:
        # Most of the world's small cells have no training rows, so the model must do without them.
        cells = cells * (torch.rand(cells.shape) > CELL_DROPOUT)
        where = self.cells.index_select(0, cells.flatten()).view(*cells.shape, -1)
        where = (where * (cells > 0)[..., None]).sum(1)
        last = torch.cat([self.hidden(torch.cat([names, where], 1)).relu(), names], 1)
        first = int(torch.randint(len(self.masks) - LARGE_BATCH, ()))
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
    alternatives: pl.DataFrame | None = None,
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
            its `text`, and how many `repeats` of it each pass has. If it `is_chain`, it is a whole
            name that has no other category.
        shares: How common categories are, if the places are no fair sample: a `taxonomy`, a
            `category` and its `share`.
        alternatives: Categories that a source does not tell apart: a `taxonomy`, a `source`, its
            `category`, and an `alternative` that those rows may really be.
        level: Cut labels such as "A > B > C" off after this many levels.
        epochs: Passes over the rows. A small table gets more.
        seed: The same seed gives the same result.
    """
    listed = [files] if isinstance(files, str | Path | Source) else files
    sources = [f if isinstance(f, Source) else Source.of(f, columns) for f in listed]
    stop_interpreting()
    model_folder.check_replaceable(output := Path(output), "world")
    terms = _completed(terms, text=pl.String, repeats=pl.Int64, is_chain=pl.Boolean)
    shares = _completed(shares, share=pl.Float64)
    alternatives = _completed(alternatives, source=pl.String, alternative=pl.String)
    # The file has no name, so a run that is killed leaves none of the places behind.
    with writing(Path(gettempdir())), TemporaryFile() as scratch:
        headers = {"source": source_column, "taxonomy": taxonomy_column}
        chunks = (_clean_chunks(source, headers, level) for source in sources)
        corpus = Corpus(chain.from_iterable(chunks), terms, scratch)
        log.info(f"{len(corpus.labels):,} kinds, and {corpus.rows:,} places to learn from.")
        with seeded(seed, torch.device("cpu")), single_threaded():
            arrays = _train(corpus, shares, alternatives, epochs, np.random.default_rng(seed))
        arrays |= _calibration(World(arrays), corpus.held_out()) | corpus.seen()
    model_folder.write_model(output, {"kind": "world", "rows": corpus.rows}, arrays)


def _completed(table: pl.DataFrame | None, **types: Any) -> pl.DataFrame:
    """Give an optional table with all of its columns, even if it has no rows."""
    empty = pl.DataFrame(schema=dict.fromkeys(LABEL, pl.String) | types)
    return empty if table is None else pl.concat([empty, table], how="diagonal_relaxed")


def _clean_chunks(
    source: Source, headers: dict[str, str | None], level: int | None
) -> Iterator[pl.DataFrame]:
    """Yield clean places with a column for each of the `headers`, blank if it names none."""
    tables, count = source.chunks(ROWS_PER_CHUNK)
    for number, table in enumerate(track(tables, f"Reading {source.file.name}", count)):
        with Quiet() if number else nullcontext():
            rows = read_places(source.opened(table, number > 0), source.columns, level)
        for role, header in headers.items():
            found = find_columns(table, ["id"], {"id": header})["id"] if header else None
            rows = rows.with_columns(**{role: pl.lit("") if found is None else clean_text(found)})
        yield rows.with_columns(
            category=rows.get_column("category", default=pl.lit(None, pl.String))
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


def _batches(
    corpus: Corpus, vocabulary: Vocabulary, rng: np.random.Generator
) -> Iterator[list[tuple[str, pl.DataFrame, csr_array]]]:
    """Yield each shard as shuffled batches of one taxonomy, with their names' vectors."""
    size = LARGE_BATCH if corpus.rows > LARGE_CORPUS else BATCH
    for rows in corpus.epoch(rng):
        batches = []
        for (taxonomy,), part in rows.group_by("taxonomy", maintain_order=True):
            vectors = vocabulary.vectors(ngrams(prepare(part["name"], MAX_NAME_LENGTH)))
            is_kept = rng.random(vectors.nnz, np.float32) > NGRAM_DROPOUT
            vectors.data *= is_kept / np.float32(1 - NGRAM_DROPOUT)
            vectors.eliminate_zeros()
            batches += [
                (taxonomy, part[first : first + size], vectors[first : first + size])
                for first in range(0, len(part), size)
            ]
        yield [batches[number] for number in rng.permutation(len(batches))]


def _train(
    corpus: Corpus,
    shares: pl.DataFrame,
    alternatives: pl.DataFrame,
    epochs: int,
    rng: np.random.Generator,
) -> Arrays:
    arrays = _common_ngrams(corpus)
    labels = {key: rows for (key,), rows in corpus.labels.group_by("taxonomy", maintain_order=True)}
    network = _Network([rows["category"].to_list() for rows in labels.values()])
    outputs: dict[str, Any] = dict(zip(labels, network.outputs, strict=True))
    losses = {key: Loss(corpus, key, shares, alternatives) for key in labels}
    embeddings = aligned_zeros((len(arrays["keys"]), WIDTH))
    embeddings += rng.standard_normal(embeddings.shape, np.float32) * EMBEDDING_DEVIATION
    squares = np.full(len(embeddings), FIRST_SQUARES, np.float32)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    epochs = max(epochs, math.ceil(MIN_STEPS * BATCH / corpus.counts.sum()))
    progress, vocabulary = 0.0, vocabulary_of(**arrays)
    shards = (shard for _ in range(epochs) for shard in _batches(corpus, vocabulary, rng))
    tracked = track(ahead(shards), "Learning the world", epochs * corpus.shards)
    for taxonomy, rows, vectors in chain.from_iterable(tracked):
        progress += len(rows) / (epochs * corpus.counts.sum())
        pace = max(min(progress / WARM_UP, 1 - progress), MIN_PACE)
        optimiser.param_groups[0]["lr"] = RATE * pace
        cells = torch.tensor(rows["cells"].to_numpy()).long()
        batch = Rows.of(vectors)
        names = torch.from_numpy(_summed(*batch, embeddings)).requires_grad_()
        with mixed_precision(names.device):
            logits = network(names, cells, outputs[taxonomy])
        optimiser.zero_grad()
        logits.backward(losses[taxonomy].gradient(logits, rows))
        optimiser.step()
        assert names.grad is not None
        _adagrad(batch, names.grad.numpy(), embeddings, squares, EMBEDDING_RATE * pace)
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
        layers[f"{prefix}output.bias"] = output.bias + losses[taxonomy].usual_mix
    return arrays | quantised(embeddings) | to_arrays(layers)


@compiled
def _summed(values: Floats, grams: Ints, starts: Ints, embeddings: Floats) -> Floats:
    sums = np.zeros((len(starts) - 1, WIDTH), np.float32)
    for row in range(len(sums)):
        for at in range(starts[row], starts[row + 1]):
            for offset in range(0, WIDTH, CACHE_LINE // embeddings.itemsize):
                prefetch(embeddings, grams[min(at + LOOKAHEAD, len(grams) - 1)] * WIDTH + offset)
            add_to(sums, row, 0, values[at] * load(embeddings, grams[at], 0))
    return sums


@compiled
def _adagrad(
    batch: Rows, gradients: Floats, embeddings: Floats, squares: Floats, rate: float
) -> None:
    """In place, with one sum of squares for each n-gram."""
    for row in range(len(gradients)):
        gradient = load(gradients, row, 0)
        square = total(gradient * gradient) / WIDTH
        for at in range(batch.starts[row], batch.starts[row + 1]):
            prefetch(squares, batch.columns[min(at + LOOKAHEAD, len(batch.columns) - 1)])
            value, gram = batch.values[at], batch.columns[at]
            squares[gram] += value * value * square
            add_to(
                embeddings, gram, 0, np.float32(-rate * value / np.sqrt(squares[gram])) * gradient
            )
