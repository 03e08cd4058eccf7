"""Train a world model on labelled places."""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

import numpy as np
import polars as pl
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from placekind.arrays import Arrays, Floats, Ints, pack_json
from placekind.encoders.ngrams import KIND_MASK, MAX_NAME_LENGTH, WHOLE, WORD, ngrams, prepare
from placekind.encoders.tfidf import Vocabulary
from placekind.geo.points import to_points
from placekind.knowledge.corpus import TERMS, Corpus
from placekind.knowledge.terms import concepts
from placekind.knowledge.world import (
    CELL_COUNTS,
    KEY_BITS,
    REACH,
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
from placekind.outputs import writing
from placekind.parallel import ahead, compiled, single_threaded
from placekind.progress import Quiet, log, track
from placekind.tables.chunks import ROWS_PER_CHUNK
from placekind.tables.columns import Columns, find_columns
from placekind.tables.places import read_places
from placekind.tables.rows import Source
from placekind.tables.values import clean_text

MAX_NGRAMS, CELL_WIDTH, HIDDEN, NARROW = 900_000, 32, 384, 64
MIN_NAMES = 3  # An n-gram is kept only if this many different names have it.
BRAND_NAMES = 30  # A brand counts as this many.
BATCH, MIN_STEPS, NARROWING_STEPS = 512, 300, 8_000
RATE, EMBEDDING_RATE, NGRAM_DROPOUT = 0.002, 0.3, 0.35
DROPOUT, CELL_DROPOUT, WEIGHT_DECAY = 0.25, 0.3, 0.03
FIRST_SQUARES = 0.1  # Adagrad starts as if it had seen this much, so rare n-grams learn little.
# A kind has at least this much of its share on the street: in the world, and in any source.
STREET_SHARE, MIN_STREET_SHARE = 0.4, 0.003


class _Network(nn.Module):
    def __init__(self, kinds: int) -> None:
        super().__init__()
        self.cells = nn.Parameter(torch.zeros(1 + sum(CELL_COUNTS), CELL_WIDTH))
        self.hidden = nn.Linear(WIDTH + CELL_WIDTH, HIDDEN)
        self.output = nn.Linear(HIDDEN + WIDTH, kinds)

    def forward(self, names: Tensor, cells: Tensor) -> Tensor:
        logits: Tensor = self.output(nn.functional.dropout(self.last_layer(names, cells), DROPOUT))
        return logits

    def last_layer(self, names: Tensor, cells: Tensor) -> Tensor:
        # Most of the world's small cells have no training rows, so the model must do without them.
        cells = cells * (torch.rand(cells.shape) > CELL_DROPOUT)
        where = nn.functional.embedding(cells, self.cells, padding_idx=0).sum(1)
        return torch.cat([self.hidden(torch.cat([names, where], 1)).relu(), names], 1)


def pretrain(
    files: str | Path | Source | Sequence[str | Path | Source],
    output: str | Path,
    columns: Columns | None = None,
    *,
    source_column: str | None = None,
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
        level: Cut labels such as "A > B > C" off after this many levels.
        epochs: Passes over the rows. A small table gets more.
        seed: The same seed gives the same result.
    """
    listed = [files] if isinstance(files, str | Path | Source) else files
    sources = [f if isinstance(f, Source) else Source.of(f, columns) for f in listed]
    model_folder.check_replaceable(output := Path(output), "world")
    # The file has no name, so a run that is killed leaves none of the places behind.
    with writing(Path(gettempdir())), TemporaryFile() as scratch:
        chunks = (_clean_chunks(source, source_column, level) for source in sources)
        corpus = Corpus(chain.from_iterable(chunks), scratch)
        log.info(f"{len(corpus.kinds):,} kinds, and {corpus.rows:,} places to learn from.")
        with seeded(seed, torch.device("cpu")), single_threaded():
            arrays = _train(corpus, epochs, np.random.default_rng(seed))
        arrays |= _calibration(World(arrays), corpus.held_out()) | corpus.seen()
    model_folder.write_model(output, {"kind": "world", "rows": corpus.rows}, arrays)


def _clean_chunks(
    source: Source, source_column: str | None, level: int | None
) -> Iterator[pl.DataFrame]:
    tables, count = source.chunks(ROWS_PER_CHUNK)
    for number, table in enumerate(track(tables, f"Reading {source.file.name}", count)):
        with Quiet() if number else nullcontext():
            rows = read_places(source.opened(table, number > 0), source.columns, level)
        named = find_columns(table, ["id"], {"id": source_column}) if source_column else {}
        yield rows.with_columns(
            category=rows.get_column("category", default=pl.lit(None, pl.String)),
            source=clean_text(named["id"]) if named else pl.lit(""),
        )


def _calibration(world: World, held_out: pl.DataFrame) -> Arrays:
    """Fit the calibrator's weights for the world model's answers, if enough rows were held out."""
    if len(held_out) < MIN_ROWS:
        return {}
    points = to_points(held_out["lon"].to_numpy(), held_out["lat"].to_numpy())
    probabilities = world.probabilities(held_out["name"], points, REACH).toarray()
    correct = np.array(world.kinds)[probabilities.argmax(axis=1)] == held_out["kind"].to_numpy()
    logits = clipped_logit(probabilities.max(axis=1))
    features = np.column_stack([np.ones_like(logits), logits, 0 * logits])
    bias, slope, _ = fit_logistic(features, correct, np.array(UNCHANGED), [1, 1, 1])
    # Where other evidence joins in, the confidence rests on both probabilities alike.
    return {"calibration": np.array([bias, slope, slope / 2])}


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


def _mixes(corpus: Corpus) -> tuple[Floats, Floats]:
    """Each kind's log share in each group, and in the world.

    Training adds its group's to a row's logits, so what a source leaves out does not count against
    a kind. Predicting adds the world's, which has some of what the smaller sources saw.
    """
    sizes = corpus.counts.sum(axis=1)
    shares, main = corpus.counts / sizes[:, None], corpus.groups.index(corpus.main_source)
    # A source with few kinds was filtered, and says little about the street.
    weights = (corpus.counts > 0).sum(axis=1) ** 2.0 * ~np.isin(
        corpus.groups, [TERMS, corpus.main_source]
    )
    common = dict(concepts().select("concept", "commonness").rows())
    guessed = np.array([common.get(kind, 1) for kind in corpus.kinds], float)
    street = guessed / guessed.sum()
    if weights.any():
        street = (street + weights @ shares / weights.sum()) / 2
    world = np.maximum(shares[main], STREET_SHARE * street)
    return np.log(shares + MIN_STREET_SHARE * street), np.log(world)


def _train(corpus: Corpus, epochs: int, rng: np.random.Generator) -> Arrays:
    arrays = _common_ngrams(corpus)
    vocabulary, network = vocabulary_of(**arrays), _Network(len(corpus.kinds))
    embeddings = rng.standard_normal((len(arrays["keys"]), WIDTH), np.float32) / 100
    squares = np.full(len(embeddings), FIRST_SQUARES, np.float32)
    by_group, in_world = (torch.from_numpy(mix).float() for mix in _mixes(corpus))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    epochs = max(epochs, math.ceil(MIN_STEPS * BATCH / corpus.counts.sum()))
    total, done = epochs * corpus.counts.sum(), 0

    def vectorised(rows: pl.DataFrame) -> tuple[pl.DataFrame, csr_array]:
        vectors = name_vectors(vocabulary, ngrams(prepare(rows["name"], MAX_NAME_LENGTH)))
        vectors.data *= (rng.random(vectors.nnz, np.float32) > NGRAM_DROPOUT) / np.float32(
            1 - NGRAM_DROPOUT
        )
        vectors.eliminate_zeros()
        return rows, vectors

    shards = (vectorised(rows) for _ in range(epochs) for rows in corpus.epoch(rng))
    for rows, vectors in track(ahead(shards), "Learning the world", epochs * corpus.shards):
        cells, kinds, groups = (
            torch.tensor(rows[c].to_numpy()) for c in ("cells", "kind", "group")
        )
        for first in range(0, len(rows), BATCH):
            batch, done = slice(first, first + BATCH), done + min(BATCH, len(rows) - first)
            pace = max(min(done / total / 0.02, 1 - done / total), 0.01)
            optimiser.param_groups[0]["lr"] = RATE * pace
            parts = vectors.data, vectors.indices, vectors.indptr[first : first + BATCH + 1]
            names = torch.from_numpy(_summed(*parts, embeddings)).requires_grad_()
            with mixed_precision(names.device):
                logits = network(names, cells[batch])
            loss = cross_entropy(
                logits.float() + by_group[groups[batch]], kinds[batch], reduction="sum"
            )
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            assert names.grad is not None
            _adagrad(*parts, names.grad.numpy(), embeddings, squares, EMBEDDING_RATE * pace)
    network.output.bias.data += in_world
    arrays["kinds"] = pack_json(corpus.kinds)
    batches = (
        b for _ in range(epochs) for rows in corpus.epoch(rng) for b in rows.iter_slices(BATCH)
    )
    inputs = (
        (_embedded(vocabulary, embeddings, rows), torch.tensor(rows["cells"].to_numpy()))
        for rows in batches
    )
    narrow = _narrowed(network, inputs, min(int(total) // BATCH, NARROWING_STEPS))
    return arrays | quantised(embeddings) | to_arrays(network.state_dict()) | narrow


def _embedded(vocabulary: Vocabulary, embeddings: Floats, rows: pl.DataFrame) -> Tensor:
    vectors = name_vectors(vocabulary, ngrams(prepare(rows["name"], MAX_NAME_LENGTH)))
    return torch.from_numpy(_summed(vectors.data, vectors.indices, vectors.indptr, embeddings))


def _narrowed(network: _Network, inputs: Iterator[tuple[Tensor, Tensor]], steps: int) -> Arrays:
    """Two thin layers that learn to give the output layer's answers, for a quarter of its work."""
    left, sizes, right = torch.linalg.svd(network.output.weight.detach(), full_matrices=False)
    narrow = (sizes[:, None].sqrt() * right)[:NARROW].clone().requires_grad_()
    weight = (left * sizes.sqrt())[:, :NARROW].clone().requires_grad_()
    bias = network.output.bias.detach().clone().requires_grad_()
    optimiser, steps = torch.optim.Adam([narrow, weight, bias]), steps * (len(sizes) > NARROW)
    for step, own in enumerate(track(islice(inputs, steps), "Narrowing the last layer", steps)):
        optimiser.param_groups[0]["lr"] = RATE * min(step / steps / 0.02, 1 - step / steps)
        with torch.no_grad():
            wanted = network.output(last := network.last_layer(*own)).softmax(1)
        optimiser.zero_grad()
        torch.autograd.backward(cross_entropy(last @ narrow.T @ weight.T + bias, wanted))
        optimiser.step()
    return to_arrays({"narrow": narrow, "output.weight": weight, "output.bias": bias})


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
