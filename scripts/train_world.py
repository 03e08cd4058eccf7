"""Train the world model that ships: python scripts/train_world.py DATA OUTPUT

DATA has the folders `world`, `providers` and `taxonomies`, which the model card describes. This
script turns them into the tables that `pretrain` takes: places, terms, shares and alternatives.

Only one taxonomy has rows in many languages, and one has no rows at all. So a place also teaches
the other taxonomies, through the crosswalks in `scripts/world` and in the package. A language model
wrote those files.
"""

import argparse
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from numpy.random import default_rng

import placekind
from placekind.knowledge import groups
from placekind.knowledge.terms import concepts, place_tags, squashed, terms
from placekind.tables.values import UNSPACED

HERE = Path(__file__).with_name("world")
CODES = Path(placekind.__file__).with_name("knowledge") / "codes.parquet"
LABEL = ["taxonomy", "category"]
TARGETS = ("osm", "overture", "foursquare", "naics", "nace", "mcc")
# How many of a source's rows are copied into each other taxonomy, at most.
COPIES = {
    "tiles": dict.fromkeys(TARGETS, 150_000) | {"overture": 600_000, "naics": 200_000},
    "foursquare": dict.fromkeys(["osm", "overture", "nace"], 80_000),
    "osm chains US": dict.fromkeys(TARGETS, 25_000),
    "overture chains": dict.fromkeys(TARGETS, 50_000),
    "overture landmarks": dict.fromkeys(["osm", "foursquare"], 40_000),
    "simplegeo": {"overture": 300_000, "naics": 350_000, "nace": 120_000, "mcc": 160_000},
}
USUAL_COPIES = 160_000
# The sources whose mean is taken as the usual mix of a taxonomy's categories.
NATURAL = {
    "overture": ["overture whole", "world counts"],
    "foursquare": ["foursquare"],
    "naics": ["naics", "overture whole"],
    "nace": ["uk-sic", "naics", "overture whole"],
    "mcc": ["overture whole", "overture chains", "simplegeo"],
}
# Categories that the sources use for whatever lies under another one, too.
CATCH_ALLS = {
    "beauty_salon": "personal_or_beauty_service",
    "spa": "wellness_service",
    "professional_service": "services_and_business",
    "contractor": "home_service",
    "doctors_office": "health_care",
    "christian_place_of_worship": "place_of_worship",
}
# Overture's rows are of an old release, which filed hair, nails and massage under these.
OUTDATED = ["beauty_salon", "spa"]
# A name narrows a label only to a category with this many places in the world, and not by a
# word as short as "DO".
MIN_PLACES, MIN_WORD_BYTES = 8_000, 4
JOINED = rf"[{UNSPACED}\p{{Hangul}}]"  # In these scripts, a word is sought inside others too.
OVERTURE = pl.lit("overture")
# How often each kind of term is a row, in one pass.
REPEATS = {"chain": 30, "title": 8, "word": 6, "index": 2, "translation": 2, "brand": 2}
REPEATS |= {"name": 1, "member": 1}
KINDS_PER_GROUP_NAME = 12
TRAVEL_CODES = {
    code: trade
    for trade, codes in {"4511": (3000, 3351), "7512": (3351, 3501), "7011": (3501, 4000)}.items()
    for code in range(*codes)
}


class Data:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        overture = self.csv("../overture-2026-03.csv").filter(pl.col("PC Removed").is_null())
        codes = pl.read_parquet(CODES)
        self.codes = codes.filter(
            ~pl.col("code").is_in(pl.col("parent").implode()).over("taxonomy")
        )
        foursquare = self.csv("foursquare.csv")
        # Each category's `key`, by which the sources name it, with its path and its title.
        self.categories = pl.concat(
            [
                overture.select(
                    taxonomy=pl.lit("overture"),
                    key="New Primary Category",
                    category="New Primary Hierarchy",
                    title=pl.col("New Primary Category").str.replace_all("_", " "),
                ),
                foursquare.select(
                    taxonomy=pl.lit("foursquare"), key="path", category="path", title="title"
                ),
                self.codes.select("taxonomy", key="code", category="path", title="title"),
            ]
        )
        self.overture = self.categories.filter(taxonomy="overture")
        path = pl.col("category").str.split(" > ")
        # Each `overture` category with every `narrower` one, itself included, from the top down.
        self.lineage = self.overture.select(
            narrower="key", overture=path, depth=path.list.len()
        ).explode("overture")
        vague = pl.DataFrame(list(CATCH_ALLS.items()), ["vague", "overture"], orient="row")
        vague = self.lineage.join(vague, "overture").with_columns(overture="vague").drop("vague")
        self.covered = pl.concat([self.lineage, vague]).unique()

    def csv(self, name: str) -> pl.DataFrame:
        return pl.read_csv(self.folder / "taxonomies/official" / name, infer_schema=False)

    def provider(self, name: str) -> pl.DataFrame:
        return pl.read_parquet(self.folder / f"providers/{name}.parquet")

    def with_paths(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Turns each `key` into a `category`, and drops those that their taxonomy lacks."""
        paths = self.categories.drop("title")
        rows = rows.join(paths, ["taxonomy", "key"], "left", maintain_order="left")
        is_listed = pl.col("taxonomy").is_in(paths["taxonomy"].unique().implode())
        category = pl.when(is_listed).then("category").otherwise("key")
        return rows.with_columns(category=category).drop_nulls("category").drop("key")


def naics_2022(code: pl.Expr) -> pl.Expr:
    """From NAICS 2017."""
    return code.replace(*written("revisions.csv").filter(taxonomy="naics")["old", "new"])


def nace_21(code: pl.Expr) -> pl.Expr:
    """From NACE Rev. 2, or from a British code, whose first four digits are that."""
    digits = code.str.replace(r"\.", "")
    dotted = pl.format("{}.{}", digits.str.head(2), digits.str.slice(2, 2))
    return dotted.replace(*written("revisions.csv").filter(taxonomy="nace")["old", "new"])


def written(name: str) -> pl.DataFrame:
    folder = HERE if (HERE / name).exists() else CODES.parent  # The package reads two of them too.
    return pl.read_csv(folder / name, infer_schema=False, comment_prefix="#")


def listed(name: str) -> pl.DataFrame:
    """Read a written file whose last column has lists, with a row for each `text` in them."""
    return written(name).with_columns(pl.col("text").str.split(";")).explode("text")


def last_part(column: str) -> pl.Expr:
    return pl.col(column).str.split(" > ").list.last()


def spaced(text: pl.Expr) -> pl.Expr:
    """Give the words in lower case and without accents, with a space on each side."""
    plain = text.str.normalize("NFKD").str.replace_all("[\u0300-\u036f'’]", "").str.normalize("NFC")
    return (" " + plain.str.to_lowercase() + " ").str.replace_all(r"\W+", " ")


def labelled_places(data: Data) -> pl.DataFrame:
    def source(rows: pl.DataFrame, taxonomy: str, name: pl.Expr, key: pl.Expr) -> pl.DataFrame:
        return rows.select(
            pl.col("^(name|lon|lat|keywords)$"), taxonomy=pl.lit(taxonomy), source=name, key=key
        )

    label, sample = pl.col("category").cast(pl.String), pl.col("sample")
    # Each small extract was filtered in its own way.
    country = pl.col("country").fill_null("")
    extract = pl.when("from_tiles").then(pl.lit("tiles")).otherwise("extract " + country)
    osm = pl.format("osm {} {}", sample, country)
    return pl.concat(
        [
            source(pl.read_parquet(data.folder / "world/*.parquet"), "osm", extract, pl.col("tag")),
            source(data.provider("osm"), "osm", osm, label),
            source(data.provider("overture"), "overture", "overture " + sample, label),
            source(data.provider("foursquare"), "foursquare", pl.lit("foursquare"), label),
            source(data.provider("simplegeo"), "simplegeo", pl.lit("simplegeo"), label),
            source(data.provider("naics-2017"), "naics", pl.lit("naics"), naics_2022(label)),
            source(data.provider("uk-sic"), "nace", pl.lit("uk-sic"), nace_21(label)),
        ],
        how="diagonal_relaxed",
    )


def crosswalk(data: Data) -> pl.DataFrame:
    """For a `taxonomy` and `key`, the `new_key` in each `new_taxonomy`. All go through Overture."""
    table = written("crosswalk.csv")
    overture = data.overture
    # A category that the file lacks takes after its nearest parent. "-" means that nothing fits.
    outward = (
        data.lineage.join(table, "overture", maintain_order="left")
        .group_by(key="narrower")
        .agg(pl.col("osm", "naics", "nace", "mcc").drop_nulls().last())
        .with_columns(overture="key")
    )
    inward = written("to-overture.csv")
    foursquare = data.categories.filter(taxonomy="foursquare")
    alike = foursquare.with_columns(title=squashed(foursquare["title"])).join(
        overture.select(overture="key", title=squashed(overture["title"])), "title"
    )
    told = inward.filter(taxonomy="foursquare").join(foursquare, left_on="key", right_on="title")
    pairs = pl.concat([told.select("overture", key="key_right"), alike["overture", "key"]])
    by_path = dict(pairs.unique("overture", keep="first", maintain_order=True).rows())
    outward = outward.with_columns(foursquare=pl.col("key").replace_strict(by_path, default=None))
    simplegeo = data.provider("simplegeo").select(key=pl.col("category").unique())
    simplegeo = simplegeo.with_columns(title=last_part("key"))
    inward = pl.concat(
        [
            inward.filter(taxonomy="osm"),
            # A tag stands for the first category that has it.
            table.select(taxonomy=pl.lit("osm"), key="osm", overture="overture").drop_nulls(),
            pairs.select(taxonomy=pl.lit("foursquare"), key="key", overture="overture"),
            simplegeo.join(
                inward.filter(taxonomy="simplegeo"), left_on="title", right_on="key"
            ).select(inward.columns),
            overture.select("taxonomy", "key", overture="key"),
        ]
    ).unique(["taxonomy", "key"], keep="first", maintain_order=True)
    pairs = inward.join(outward.drop("key"), "overture").unpivot(
        list(TARGETS), index=["taxonomy", "key"], variable_name="new_taxonomy", value_name="new_key"
    )
    official = data.csv("naics2017-isic4.csv").join(
        data.csv("nace2.csv").filter(level="4"), "isic4"
    )
    by_isic = official.select(
        taxonomy=pl.lit("naics"),
        key=naics_2022(pl.col("naics2017")),
        new_taxonomy=pl.lit("nace"),
        new_key=nace_21(pl.col("code")),
    ).filter(pl.col("new_key").n_unique().over("key") == 1)
    pairs = pl.concat([pairs, by_isic]).unique().sort(pl.all())
    return pairs.filter(
        pl.col("new_key") != "-",
        (pl.col("taxonomy") != pl.col("new_taxonomy")) | (pl.col("taxonomy") == OVERTURE),
    )


def translated(rows: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    rows = rows.join(pairs, ["taxonomy", "key"], maintain_order="left_right")
    return rows.with_columns(taxonomy="new_taxonomy", key="new_key").drop("new_taxonomy", "new_key")


def narrowed(data: Data, places: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """Add the `narrower` category of Overture's that a place's keywords or name give, if any.

    Many labels are vague: "Blooming Nails" is a beauty salon in most sources.
    """
    inward = pairs.filter(new_taxonomy="overture").select("taxonomy", "key", overture="new_key")
    rows = places.with_row_index("row").join(inward, ["taxonomy", "key"], "left")
    rules = listed("keywords.csv").with_row_index("rank")
    by_keyword = (
        rows.select("row", title=last_part("key"), text=pl.col("keywords").str.split("|"))
        .drop_nulls()
        .explode("text")
        .join(rules, ["title", "text"])
        .group_by("row")
        .agg(by_keyword=pl.col("overture").sort_by("rank").first())
    )
    rows = rows.join(by_keyword, "row", "left")
    is_vague = (pl.col("taxonomy") != OVERTURE) | pl.col("key").is_in(OUTDATED)
    words = listed("words.csv").rename({"overture": "narrower"})
    usual = world_counts(data).filter(pl.col("len") >= MIN_PLACES)["key"].implode()
    words = words.filter(
        pl.col("narrower").is_in(usual), pl.col("text").str.len_bytes() >= MIN_WORD_BYTES
    ).with_columns(spaced(pl.col("text")).str.replace(f"^ (.*{JOINED}.*) $", "$1"))
    found = spaced(pl.col("name")).str.extract_many(
        words["text"].unique().implode(), overlapping=True
    )
    by_name = (
        rows.filter(is_vague)
        .select("row", overture=pl.coalesce("by_keyword", "overture"), text=found)
        .explode("text")
        .join(words, "text")
        .join(data.covered, ["overture", "narrower"])
        .sort("depth", pl.col("text").str.len_bytes(), "narrower")
        .unique("row", keep="last")
        .filter(pl.col("narrower") != pl.col("overture"))
    )
    rows = rows.join(by_name["row", "narrower"], "row", "left").sort("row")
    return rows.select(*places.drop("keywords"), narrower=pl.coalesce("narrower", "by_keyword"))


def with_copies(places: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    parts, brands = [], squashed(terms().filter(kind="brand")["text"]).implode()
    for (source, taxonomy), rows in places.group_by("source", "taxonomy", maintain_order=True):
        if taxonomy != "overture":
            parts.append(rows.drop("narrower"))
        rows = rows.with_columns(
            taxonomy=pl.when(pl.col("narrower").is_null()).then("taxonomy").otherwise(OVERTURE),
            key=pl.coalesce("narrower", "key"),
        ).drop("narrower")
        if taxonomy == "overture":
            parts.append(rows)
        if source == "overture chains":  # There a chain's every department has a row.
            rows = rows.filter(~squashed(rows["name"].str.replace("^The ", "")).is_in(brands))
        for target, most in COPIES.get(source, dict.fromkeys(TARGETS, USUAL_COPIES)).items():
            if target != taxonomy:
                copies = translated(rows, pairs.filter(new_taxonomy=target))
                parts.append(copies.sample(min(most, len(copies)), seed=len(parts)))
    return pl.concat(parts)


def alternatives(data: Data, places: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """List what a copy may really be. A map's "restaurant" may be any of Overture's 200."""
    labels = places.select("source", "taxonomy", "key").unique()
    outward = pairs.filter(taxonomy="overture").select(
        narrower="key", taxonomy="new_taxonomy", key="new_key"
    )
    inward = pairs.filter(new_taxonomy="overture").select("taxonomy", "key", overture="new_key")
    meant = [inward.join(data.covered, "overture").select(outward.columns), outward]
    others = translated(labels.with_columns(of="taxonomy", label="key"), pairs)
    others = others.filter(pl.col("taxonomy") != pl.col("of"))
    others = others.join(
        pl.concat(meant).rename({"taxonomy": "of", "key": "label"}), ["of", "label"]
    )
    others = data.with_paths(others).rename({"category": "copied"})
    others = data.with_paths(others.join(outward, ["narrower", "taxonomy"]))
    return others.select("taxonomy", "source", category="copied", alternative="category").unique()


def chains(data: Data, pairs: pl.DataFrame) -> pl.DataFrame:
    """Give each well-known chain's one category in each taxonomy."""
    named = listed("chains.csv").with_columns(taxonomy=OVERTURE).rename({"overture": "key"})
    rows = translated(named, pairs)
    key = pl.when(taxonomy="osm").then(pl.coalesce("osm", "key")).otherwise("key")
    return data.with_paths(rows.select("taxonomy", "text", key=key))


def group_names() -> pl.DataFrame:
    """A group's name, such as "Nightlife", stands for some of its kinds, drawn by commonness."""
    kinds, rng, rows = concepts().filter(pl.col("concept").is_in(place_tags())), default_rng(0), []
    members = groups.members(kinds["concept"].to_list())
    for group, text in groups.pairs("names", "; ").filter(pl.col("group") != groups.OTHER).rows():
        weights = members[group] * kinds["commonness"].to_numpy()
        if weights.any():
            drawn = rng.choice(len(kinds), KINDS_PER_GROUP_NAME, p=weights / weights.sum())
            rows += [("osm", kind, text, "member") for kind in kinds["concept"][drawn]]
    return pl.DataFrame(rows, ["taxonomy", "key", "text", "kind"], orient="row")


def all_terms(data: Data, pairs: pl.DataFrame, sure: pl.DataFrame) -> pl.DataFrame:
    """List the terms, apart from OpenStreetMap's, which `pretrain` adds by itself."""

    def table(rows: pl.DataFrame, taxonomy: str, key: pl.Expr, text: str, kind: str):
        return rows.select(taxonomy=pl.lit(taxonomy), key=key, text=text, kind=pl.lit(kind))

    code = pl.col("code")
    pairs = pairs.filter(pl.col("taxonomy") != pl.col("new_taxonomy"))
    titles = data.categories.select("taxonomy", "key", text="title", kind=pl.lit("title"))
    nace = pl.read_parquet(data.folder / "taxonomies/official/nace2-titles.parquet")
    nace = nace.filter(code.str.len_chars() == 5)
    mcc = data.csv("mcc.csv")
    osm = terms().filter(pl.col("kind").is_in(["name", "brand"]))
    osm = osm.select(taxonomy=pl.lit("osm"), key="concept", text="text", kind="kind").unique(
        maintain_order=True
    )
    # A concept such as "amenity=restaurant/thai" may have a narrower category.
    is_paired = pl.col("key").is_in(pairs["key"].implode())
    osm = osm.with_columns(
        key=pl.when(is_paired).then("key").otherwise(pl.col("key").str.replace("/.*", ""))
    )
    shared = pl.concat(
        [
            table(listed("words.csv"), "overture", pl.col("overture"), "text", "word"),
            group_names(),
            titles.filter(taxonomy="overture").with_columns(kind=pl.lit("index")),
            table(data.csv("naics2022-index.csv"), "naics", code, "entry", "index"),
        ]
    )
    every = pl.concat(
        [
            titles,
            shared,
            translated(pl.concat([shared, osm]), pairs),
            table(data.csv("uksic2007-index.csv"), "nace", nace_21(code), "entry", "index"),
            table(nace, "nace", nace_21(code), "title", "translation"),
            table(mcc, "mcc", code, "irs_description", "title"),
            # Each airline, car hire firm and hotel chain has a code. They count as their trade.
            table(
                mcc.filter(code.str.starts_with("3")),
                "mcc",
                code.cast(int).replace_strict(TRAVEL_CODES, default=None),
                "title",
                "index",
            ),
        ]
    ).drop_nulls()
    every = [data.with_paths(every), sure.with_columns(kind=pl.lit("chain"))]
    return pl.concat(every, how="diagonal").select(
        "taxonomy",
        "category",
        "text",
        repeats=pl.col("kind").replace_strict(REPEATS),
        is_chain=pl.col("kind") == "chain",
    )


def world_counts(data: Data) -> pl.DataFrame:
    """Give Overture's published number of places in each category."""
    world = data.csv("overture-world-counts.csv").join(
        data.csv("overture-old-to-new.csv"), left_on="old_category", right_on="old"
    )
    counts = world.group_by(key="new_2026_03").agg(len=pl.col("places").cast(pl.UInt32).sum())
    return counts.with_columns(taxonomy=OVERTURE, source=pl.lit("world counts"))


def usual_shares(data: Data, places: pl.DataFrame) -> pl.DataFrame:
    counts = places.group_by("taxonomy", "source", "category").len()
    counts = pl.concat([counts, data.with_paths(world_counts(data))], how="diagonal")
    natural = pl.DataFrame(list(NATURAL.items()), ["taxonomy", "source"], orient="row")
    counts = counts.join(natural.explode("source"), ["taxonomy", "source"])
    share = pl.col("len") / pl.sum("len").over("taxonomy", "source")
    return counts.with_columns(share=share).group_by("taxonomy", "category").agg(pl.sum("share"))


def tables(folder: Path) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
    """Return the labelled places, and the other tables that `pretrain` takes."""
    data = Data(folder)
    pairs = crosswalk(data)
    places = narrowed(data, labelled_places(data), pairs)
    copies = data.with_paths(with_copies(places, pairs))
    # Sources file a chain under its departments too. The list of chains overrules them.
    sure = chains(data, pairs).with_columns(lower=pl.col("text").str.to_lowercase())
    copies = copies.with_columns(lower=pl.col("name").str.to_lowercase())
    wrong = copies.join(sure, "lower", "semi").join(sure, ["lower", *LABEL], "anti")
    copies = copies.join(wrong, ["lower", *LABEL], "anti", maintain_order="left").drop("lower")
    return copies, {
        "terms": all_terms(data, pairs, sure),
        "shares": usual_shares(data, copies),
        "alternatives": alternatives(data, places, pairs),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--epochs", type=int, default=6)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO)
    places, more = tables(arguments.data)
    with TemporaryDirectory() as scratch:
        places.write_parquet(file := Path(scratch) / "places.parquet")
        del places
        placekind.pretrain(
            file,
            arguments.output,
            source_column="source",
            taxonomy_column="taxonomy",
            epochs=arguments.epochs,
            **more,
        )


if __name__ == "__main__":
    main()
