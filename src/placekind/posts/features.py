"""The features of a batch of posts, which are computed once and read by every scorer."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from placekind.arrays import Array, Arrays, Bools, Floats, Ints, prefixed, under, unit
from placekind.encoders import vision_language
from placekind.encoders.bert import SENTENCE_FILES, SentenceEncoder
from placekind.encoders.cache import Cache
from placekind.encoders.checkpoint import TEXT_BACKBONE, Checkpoint
from placekind.encoders.photos import PhotoError
from placekind.encoders.pretrained import Encoder, PhotoEncoder
from placekind.encoders.vision_language import DEFAULT_BACKBONE, GRID, condense
from placekind.errors import some
from placekind.fitted import Fitted
from placekind.knowledge.tags import Tags
from placekind.knowledge.world import World
from placekind.learning.device import pick_device
from placekind.posts.categories import Names
from placekind.posts.clues import Clues, TextClues
from placekind.posts.geotags import PlaceMap
from placekind.posts.graph import ContextGraph
from placekind.posts.methods import PostOptions, PostSpec
from placekind.posts.scenes import hashtag_ranks, link
from placekind.posts.text import plain_words, with_emoji_named, wording
from placekind.progress import log, track
from placekind.tables.categories import Taxonomy
from placekind.tables.values import label_key

# A post's mode says which inputs it has, as bits.
NEITHER, TEXT, PHOTO, BOTH = 0, 1, 2, 3
MODES = np.array([NEITHER, TEXT, PHOTO, BOTH])
MAX_REGIONS = 2 * GRID**2


def has(modes: Ints, inputs: int) -> Bools:
    return np.asarray(modes & inputs == inputs)


def variants(modes: Ints) -> Bools:
    """Say in which `MODES` each post is scored: as it is and, if it has both inputs, by each."""
    return np.asarray((modes[:, None] == MODES) | (modes[:, None] == BOTH) & (MODES != NEITHER))


@dataclass(frozen=True)
class Posts:
    """Each field has one entry for each post."""

    rows: pl.DataFrame
    modes: Ints
    # The backbone's vectors, [1 + parts, width]: the whole, then its tokens or regions. Or None.
    texts: Array
    photos: Array
    photo_problems: pl.Series
    tags: Floats
    # As in `TextClues`. They are zeros if the method reads no clues, or no post has text.
    clue_logits: Floats
    elsewhere: Floats
    has_clue: Bools
    sentences: Floats

    def __len__(self) -> int:
        return len(self.modes)

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))

    def wholes(self, side: int) -> Floats:
        """Give the backbone's vectors of the whole texts or photos, of the posts that have one."""
        encoded = self.texts if side == TEXT else self.photos
        return np.array([vectors[0] for vectors in encoded if vectors is not None], np.float32)


class Backbones:
    """The frozen models. Each is loaded on first use, and shared by a model and its clones."""

    def __init__(self, options: PostOptions, spec: PostSpec) -> None:
        cache, device = Cache(), pick_device(options.device)
        self.device, self._options = device, options
        joint = Checkpoint(options.backbone or DEFAULT_BACKBONE, cache, vision_language.FILES)
        self.texts = vision_language.JointTextEncoder(joint, cache, device)
        self.photos: PhotoEncoder = vision_language.JointPhotoEncoder(joint, cache, device)
        if spec.photo_encoder and spec.photo_backbone:
            imagenet = Checkpoint(spec.photo_backbone, cache)
            self.photos = spec.photo_encoder.build(imagenet, cache, device)
        name = options.text_backbone or TEXT_BACKBONE
        checkpoint = Checkpoint(name, cache, SENTENCE_FILES, "--text-backbone")
        self.sentences = SentenceEncoder(checkpoint, cache, device)

    @cached_property
    def world(self) -> World:
        return World.load()

    @cached_property
    def map(self) -> PlaceMap | None:
        if (places := self._options.places) is None:
            return None
        link_labels = partial(self.link, are_labels=True)
        return PlaceMap(places, self._options.gps_error, self.world, link_labels)

    def link(self, taxonomy: Taxonomy, are_labels: bool = False) -> Tags:
        """Map a list's categories to the world model's kinds, as for places."""
        return Tags.of(taxonomy, self.world, self.sentences.vectors, are_labels)

    def words(self, rows: pl.DataFrame) -> pl.Series:
        """Give each post's plain words. The sentence encoder's vocabulary splits the hashtags."""
        return plain_words(rows, lambda w: self.sentences.word_rank(w) or hashtag_ranks().get(w))

    def embed_sentences(self, texts: Iterable[str]) -> Floats:
        return self.sentences.vectors([with_emoji_named(text) for text in texts])

    def encode(self, rows: pl.DataFrame, spec: PostSpec) -> tuple[Array, Array, pl.Series]:
        """Give the `texts`, the `photos` and the `photo_problems` of `Posts`."""
        albums = [list(dict.fromkeys(album)) for album in rows["image"].to_list()]
        found = _encoded(self.photos, chain(*albums), "Encoding photos")
        errors = {p: _problem(str(p), r) for p, r in found.items() if isinstance(r, PhotoError)}
        photos = [_as_one([found[p] for p in album if p not in errors]) for album in albums]
        problems = [[errors[p] for p in album if p in errors] for album in albums]
        texts = [
            "" if spec.reads_clues and photo is None else text
            for text, photo in zip(wording(rows), photos, strict=True)
        ]
        found = _encoded(self.texts, filter(None, texts), "Encoding texts")
        vectors = np.fromiter(map(found.get, texts), object), np.fromiter(photos, object)
        return *vectors, pl.Series(problems, dtype=pl.List(pl.String))


@dataclass
class PostEncoder:
    """Turns clean rows into `Posts`.

    Its `names` and `clues` are made on first use, so that texts alone need no vision-language
    model, and photos alone no sentence encoder. Once made, they are saved with the model.
    """

    backbones: Backbones
    spec: PostSpec
    taxonomy: Taxonomy
    fitted: Fitted
    graph: ContextGraph
    labels: pl.Series  # Those of the training table.

    def __call__(self, rows: pl.DataFrame) -> Posts:
        has_text = (wording(rows) != "").to_numpy()
        texts, photos, problems = self.backbones.encode(rows, self.spec)
        modes = np.array([NEITHER if photo is None else PHOTO for photo in photos], np.int64)
        modes[has_text] |= TEXT
        zeros = np.zeros(len(rows))
        clues = TextClues(zeros, zeros, zeros > 0, zeros)
        if self.spec.reads_clues and has_text.any():
            clues = self.clues.read(self.backbones.words(rows))
        tags = self.graph.embed(rows["tags"].to_list())
        return Posts(rows, modes, texts, photos, problems, tags, *clues)

    @cached_property
    def names(self) -> Names:
        return Names.of(self.taxonomy.categories, self.backbones.texts.encode)

    @cached_property
    def clues(self) -> Clues:
        linked = link(self.taxonomy, self.backbones.link, self.fitted["clues"]["min_scene_share"])
        # Labels teach what a category's name does not say.
        guessed = pl.Series(self.taxonomy.categories).filter(linked.is_guess)
        guessed = guessed.filter(~label_key(guessed).is_in(label_key(self.labels).implode()))
        if len(guessed):
            log.warning(
                f"In the list, the meaning of {some(guessed)} is a guess, so such posts may be "
                "missed. Name a place, such as 'stadium', add a column of `examples` to the "
                "list, or label a few posts."
            )
        return Clues.of(linked, self.backbones.embed_sentences, self.fitted["clues"])

    def arrays(self) -> Arrays:
        arrays = prefixed("graph", self.graph.arrays())
        if "names" in vars(self):
            arrays |= prefixed("names", self.names._asdict())
            arrays["backbone"] = self.backbones.texts.checkpoint.fingerprint
        if "clues" in vars(self):
            arrays |= prefixed("clues", self.clues.arrays)
            arrays |= prefixed("world", self.backbones.world.arrays)
            arrays["text_backbone"] = self.backbones.sentences.checkpoint.fingerprint
        return arrays

    def restore(self, arrays: Arrays) -> None:
        backbones = self.backbones
        if names := under("names", arrays):
            backbones.texts.checkpoint.check(arrays["backbone"])
            self.names = Names(**names)
        if clues := under("clues", arrays):
            backbones.sentences.checkpoint.check(arrays["text_backbone"])
            self.clues = Clues(clues, backbones.embed_sentences, self.fitted["clues"])
            backbones.world = World(under("world", arrays))


def _encoded(encoder: Encoder, items: Iterable[str], doing: str) -> dict[str, Any]:
    """Encode each distinct text or photo once."""
    distinct = list(dict.fromkeys(items))
    return dict(zip(distinct, track(encoder.encode(distinct), doing, len(distinct)), strict=True))


def _as_one(photos: list[Array]) -> Array | None:
    """Several photos count as one, which has the regions of all."""
    if len(photos) < 2:
        return photos[0] if photos else None
    whole = np.array([photo[0] for photo in photos], np.float32).mean(axis=0)
    regions = condense(np.concatenate([photo[1:] for photo in photos]), MAX_REGIONS)
    return np.vstack([unit(whole), regions]).astype(np.float16)


def _problem(path: str, error: PhotoError) -> str:
    """Outputs get shared, and the folders above a photo say who and where the user is."""
    name = Path(path).name if Path(path).is_absolute() else path
    return f"photo {name[:200]}: {error}"
