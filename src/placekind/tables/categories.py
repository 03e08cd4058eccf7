"""Read a user's list of categories, or a crosswalk from old labels to new categories."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import polars as pl

from placekind.errors import PlacekindError, some
from placekind.progress import log
from placekind.tables.columns import NUMBERED, find_columns
from placekind.tables.files import READ, read_table, reading
from placekind.tables.formats import format_suffix
from placekind.tables.formats.text import TextFile
from placekind.tables.frames import Table, as_table, column_at, column_names
from placekind.tables.labels import PATH_MARK, levels, read_labels
from placekind.tables.limits import MAX_UNPACKED
from placekind.tables.rows import open_table
from placekind.tables.values import clean_numbers, clean_text, label_key, repeated

MAX_CATEGORIES = 5_000
MAX_COMPARED = 100  # Of the labels that a crosswalk lacks. Each is compared with every unused one.
PROSE_LENGTH = 300  # Characters in the average description.
# The headers of a list's columns, in lower case, with a space for any other mark.
TITLE = (
    "categor(y|ies|[ií]a)|cat[ée]gorie|kategorie|titles?|names?|label|intitul[ée]|libell[ée]|nom"
    "|titel|bezeichnung|naam|t[ií]tulo|titolo|nom(e|bre)|denomina(ci[óo]n|zione)|nazwa"
    "|название|наименование|名称|名前|명칭"
)
CODE = (
    r"(codes?|id|key|c[óo]digo|codice|kod|koodi|код|naics|nace|naf|i?sic|mcc) ?\d*"
    "|.*(代码|编码|コード|코드)"
)
HEADERS = {
    "tags": "tags?|osm ?(tags?|values?)",
    "description": "description|definition",
    "examples": "examples?|example ?names",
    "parent": "parent|parent ?category|group",
    "code": f"(.* )?({CODE})",
    "title": f"(.* )?({TITLE})",
}
TITLE_ROLES = ("title", None, "code", "description")  # The likeliest to hold the names is first.
# The columns that a taxonomy keeps, and what joins the cells of a category with several rows.
SEPARATORS = {"code": " | ", "tags": " | ", "description": "; ", "examples": " | "}
CODE_CELL = r"^([A-Z]|[\w./-]*\d[\w./-]*)$"  # Such as G, 5462, 10.71C and 44-45.
NO_TEXT = pl.Series(dtype=pl.String)
UNREAD_FORMATS = (".yaml", ".yml", ".toml", ".ini", ".html", ".htm", ".rtf")


@dataclass(frozen=True)
class Taxonomy:
    """A list of categories.

    `table` has a row for each `category`, with its `code`, `tags`, `description` and `examples`,
    or else "". `path` has its levels, as "a > b > c", where its name alone does not.
    """

    table: pl.DataFrame
    # The category for the `label_key` of each code, and of each name that a `level` took away.
    merged: Mapping[str, str]

    @classmethod
    def of(cls, categories: list[str], paths: Mapping[str, str] | None = None) -> Self:
        table = pl.DataFrame({"category": categories}, {"category": pl.String})
        path = pl.col("category").replace_strict(paths or {}, default="", return_dtype=pl.String)
        return cls(table.with_columns(path=path, **dict.fromkeys(SEPARATORS, pl.lit(""))), {})

    @classmethod
    def read(cls, source: Any, level: int | None = None) -> Self:
        """Read a list, "a,b,c", a file with one category a line, or a table."""
        where = str(source) if isinstance(source, str | Path) else "the list"
        cells, others = _columns(_as_table(source), where)
        whole = read_labels(cells)
        paths = _paths(whole.fill_null(""), others)
        is_cut_by_paths = bool(level) and (paths != "").any()
        if is_cut_by_paths:
            steps = paths.str.split(PATH_MARK).list.head(level or 0)
            paths = steps.list.join(PATH_MARK)
            names = steps.list.last().zip_with((paths != "") & whole.is_not_null(), whole)
        else:
            names = read_labels(cells, level) if level else whole
        rows = pl.DataFrame({"category": names, "whole": whole, "path": paths}).with_columns(
            **{role: others.get(role, pl.lit("")) for role in SEPARATORS}
        )
        rows = rows.drop_nulls("category")
        table = rows.group_by("category", maintain_order=True).agg(
            pl.first("path"),
            *(
                pl.col(role).filter(pl.col(role) != "").unique(maintain_order=True).str.join(mark)
                for role, mark in SEPARATORS.items()
            ),
        )
        if not 2 <= len(table) <= MAX_CATEGORIES:
            raise PlacekindError(
                f"There must be from 2 to {MAX_CATEGORIES:,} categories, not {len(table):,}. "
                "Give them as home,office,cafe or as a file with one a line."
            )
        has_aliases = is_cut_by_paths or (not level and any(rows["code"]))
        return cls(table, _aliases(rows) if has_aliases else {})

    @cached_property
    def codes(self) -> list[str]:
        """Each category's code, or "". Of several, the first in the list, which is the broadest."""
        return [cell.partition(SEPARATORS["code"])[0] for cell in self.table["code"]]

    @cached_property
    def categories(self) -> list[str]:
        return self.table["category"].to_list()

    @cached_property
    def paths(self) -> list[list[str]]:
        rows = self.table["category", "path"].rows()
        return [path.split(PATH_MARK) if path else levels(name) for name, path in rows]

    @property
    def examples(self) -> pl.DataFrame:
        """Each `category`'s number, with the `text` of each of its example names."""
        split = pl.col("examples").str.extract_all("[^|,;，；、]+")
        pairs = self.table.select(category=pl.int_range(pl.len()), text=split).explode("text")
        return pairs.with_columns(pl.col("text").str.strip_chars()).filter(pl.col("text") != "")

    def saved(self) -> list[Any]:
        """Return the list as JSON values that `read` takes."""
        is_plain = all((column == "").all() for column in self.table.drop("category"))
        return self.categories if is_plain else self.table.to_dicts()


def read_categories(source: Any, level: int | None = None) -> list[str]:
    return Taxonomy.read(source, level).categories


def read_crosswalk(source: Any) -> pl.DataFrame:
    """Read the columns `label`, `category` and `share`.

    A label's rows with no share divide what its other rows leave.
    """
    table = open_table(source).table
    found = {h.strip().casefold(): column_at(table, n) for n, h in enumerate(column_names(table))}
    if not {"label", "category"} <= found.keys():
        raise PlacekindError(
            "A crosswalk needs the columns 'label', for the old one, and 'category', for the new. "
            f"It has {some(column_names(table), 10)}."
        )
    rows = pl.DataFrame({name: clean_text(found[name]) for name in ("label", "category")})
    cells = clean_text(found.get("share", repeated("", len(rows))))
    divisors = 1 + 99 * cells.str.ends_with("%").cast(int)
    shares = clean_numbers(cells.str.strip_suffix("%")) / divisors
    if len(wrong := cells.filter((cells != "") & ~shares.is_between(0, 1).fill_null(False))):
        raise PlacekindError(f"A share in a crosswalk is from 0 to 1, or empty, not {wrong[0]!r}.")
    rows = rows.with_columns(share=shares, key=label_key(rows["label"]))
    share = pl.col("share")
    left = (1 - share.sum()).clip(0) / share.null_count()
    filled = share.fill_null(left.over("key"))
    rows = rows.filter(pl.col("label") != "", pl.col("category") != "").with_columns(filled)
    return rows.select("label", "category", share / share.sum().over("key").clip(1))


def report_unused(unused: pl.Series, lacking: pl.Series) -> None:
    """Name the crosswalk's labels that no row has, and the table's labels that they resemble."""
    if unused.is_empty():
        return
    spellings = dict(zip(label_key(unused), unused, strict=True))
    typos = [
        f" Did you mean {label!r} for {spellings[near]!r}?"
        for label, key in zip(lacking[:MAX_COMPARED], label_key(lacking), strict=False)
        for near in get_close_matches(key, spellings, n=1, cutoff=0.75)
    ]
    report = log.warning if typos else log.info
    report(f"No row has the crosswalk's {some(spellings.values())}.{''.join(typos[:10])}")


def _aliases(rows: pl.DataFrame) -> dict[str, str]:
    """Find the category for each way to write a label. A name wins over a code."""
    coded = rows.select("category", whole=pl.col("code").str.split(SEPARATORS["code"]))
    pairs = pl.concat([coded.explode("whole"), rows["category", "whole"]]).filter(
        pl.col("whole") != ""
    )
    return dict(zip(label_key(pairs["whole"]), pairs["category"], strict=True))


def _as_table(source: Any) -> Table:
    if isinstance(source, str | Path):
        is_file = os.path.isfile(source) or Path(source).suffix.lower() in READ
        return _read_file(Path(source)) if is_file else _from_lines([str(source)])
    if hasattr(source, "columns"):
        return as_table(source)
    values = source if isinstance(source, Mapping) else list(source)
    if (table := _from_values(values)) is not None:
        return table
    return _listed(list(values)) if isinstance(values, Mapping) else as_table(values)


def _listed(names: list[Any]) -> pl.DataFrame:
    return pl.Series("category", names, pl.String, strict=False).to_frame()


def _read_file(file: Path) -> Table:
    suffix = format_suffix(file)
    if suffix in UNREAD_FORMATS:
        raise PlacekindError(
            f"A list of categories is not read from a {suffix} file. "
            f"Save {file} as .csv, .xlsx or .json, or as .txt with one category a line."
        )
    if suffix in (".txt", ".json") or suffix not in READ:
        with reading(file):
            text = TextFile(file, None, MAX_UNPACKED).whole().strip()
        lines = [line for line in text.splitlines() if line.strip()] or [""]
        if suffix == ".json":
            with suppress(ValueError, RecursionError):  # The reader of tables names the fault.
                if (table := _from_values(json.loads(text))) is not None:
                    return table
        elif suffix != ".txt" or not all("\t" in line.strip() for line in lines):
            return _from_lines(lines)
    table = read_table(file)
    if READ[suffix] not in ("delimited", "excel_reader") or _has_header(table):
        return table
    return read_table(file, headers=["column_1"]) if len(table) else _listed(column_names(table))


def _from_lines(lines: list[str]) -> pl.DataFrame:
    if len(lines) == 1:
        return _listed(re.split("[,，、\n]", lines[0]))
    first = 1 if re.fullmatch(TITLE, _plain(lines[0])) else 0
    return _listed([re.sub(r"^\s*[-*•]\s+", "", line) for line in lines[first:]])


def _from_values(values: Any) -> Table | None:
    """Read a list of names, or a dict with an entry for each category. Records give None."""
    if not isinstance(values, Mapping):
        is_flat = isinstance(values, list) and not any(map(_is_nested, values))
        return _listed(values) if is_flat else None
    if isinstance(values.get("category"), list):
        return as_table(values)
    nested = list(filter(_is_nested, values.values()))
    keys = _listed(list(map(str, values)))
    if len(nested) == 1:  # As in {"categories": [...]}.
        return _from_values(nested[0])
    if nested:
        is_coded = _are_codes(keys["category"]) and all(isinstance(v, Mapping) for v in nested)
        return as_table([{"code": k, **v} for k, v in values.items()]) if is_coded else None
    texts = _listed(list(values.values()))["category"]
    if _are_codes(keys["category"]):
        return keys.select(code="category", title=texts)
    return keys.with_columns(texts.alias("code" if _are_codes(texts) else "description"))


def _is_nested(value: Any) -> bool:
    return isinstance(value, Mapping | list)


def _plain(header: str) -> str:
    return " ".join(re.split(r"[\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", header).lower())).strip()


def _role(header: str) -> str | None:
    return next((role for role in HEADERS if re.fullmatch(HEADERS[role], _plain(header))), None)


def _are_codes(cells: pl.Series) -> bool:
    """Return whether most filled cells are codes or numbers, and not words."""
    filled = cells.filter(cells != "")
    return 2 * filled.str.contains(CODE_CELL).sum() > len(filled)


def _has_header(table: Table) -> bool:
    """Tell a header from a first category: it has a word above codes, or names a column."""
    headers = column_names(table)
    if find_columns(table, ["category"], {}) or re.fullmatch(NUMBERED, headers[0]):
        return True
    if len(headers) == 1:
        return re.fullmatch(f"{TITLE}|{CODE}", _plain(headers[0])) is not None
    columns = (clean_text(column_at(table, at)) for at in range(len(headers)))
    coded = [header for header, cells in zip(headers, columns, strict=True) if _are_codes(cells)]
    has_word = any(header and not _are_codes(pl.Series([header.strip()])) for header in coded)
    return has_word or any(map(_role, coded or headers))


def _columns(table: Table, where: str) -> tuple[pl.Series, dict[str, pl.Series]]:
    """Return the categories' names, and the other columns by their role, or else their header."""
    found = find_columns(table, ["category"], {})
    if found and find_columns(table, ["lon", "position"], {}):
        # A table of places can serve as a list. Its descriptions and tags are not the categories'.
        return found["category"], {}
    texts = _texts(table)
    names = found.get("category")
    # A column such as `class` or `type_code` may hold the codes, with the titles beside it.
    if names is None or (
        _role(names.name) != "title" and _are_codes(texts.get(names.name, NO_TEXT))
    ):
        names = texts[_title_header(texts, where)]
    texts.pop(names.name, None)
    # Of a row number and a code, the code has the header for it, or stands nearer to the title.
    before = filter(texts.__contains__, takewhile(names.name.__ne__, column_names(table)))
    coded = [h for h in before if _are_codes(texts[h]) and texts[h].n_unique() == len(names)]
    others = {_role(header) or header: cells for header, cells in reversed(texts.items())}
    if "code" not in others and coded:
        others["code"] = others.pop(coded[-1], texts[coded[-1]])
    return names, others


def _texts(table: Table) -> dict[str, pl.Series]:
    """Return each column that holds text, numbers or lists of text, as clean text."""
    texts = {}
    for at, header in enumerate(column_names(table)):
        cells, role = column_at(table, at), _role(header)
        if cells.dtype == pl.List(pl.String):
            cells = cells.list.join(SEPARATORS.get(role or "", PATH_MARK))
        elif cells.dtype == pl.String:
            # Where examples have a line each, as in NAICS, their commas set nothing apart.
            if role == "examples" and 2 * cells.str.contains("\n").sum() > (cells != "").sum():
                cells = cells.str.replace_all("[,;]", " ")
            cells = cells.str.strip_chars().str.replace_all(
                r"\s*\n\s*", SEPARATORS.get(role or "", " ")
            )
        elif not cells.dtype.is_numeric():
            continue
        cells = clean_text(cells).alias(header)
        # An official list explains a category in paragraphs, whose every word would claim a kind.
        if role != "description" or cells.str.len_chars().sum() <= PROSE_LENGTH * len(cells):
            texts[header] = cells
    return texts


def _title_header(texts: dict[str, pl.Series], where: str) -> str:
    """Choose the column of words that names the categories, where none is called `category`."""
    worded = [h for h, cells in texts.items() if any(cells) and not _are_codes(cells)]
    exact = [header for header in worded if re.fullmatch(TITLE, _plain(header))]
    by_role = ([header for header in worded if _role(header) == role] for role in TITLE_ROLES)
    filled = [header for header, cells in texts.items() if any(cells)]
    rivals = next(filter(None, [exact, *by_role]), filled)
    if len(rivals) == 1:
        return rivals[0]
    raise PlacekindError(
        f"Cannot tell which column of {where} holds the categories, among {some(rivals or texts)}. "
        "Give it the header 'category', or save them as a .txt file with one a line."
    )


def _paths(names: pl.Series, others: dict[str, pl.Series]) -> pl.Series:
    """Find the levels in a column whose cells end in the category, in parents, or in codes."""
    for column in others.values():
        steps = column.str.strip_chars("[]").str.replace_all(r"\s*[>;,]\s*", PATH_MARK)
        for paths in (column, steps):
            fits = paths.str.split(PATH_MARK).list.last() == names
            if fits.sum() > 0.9 * len(names) and (fits & (paths != names)).any():
                return paths.set(~fits, "")
    codes = others.get("code", NO_TEXT)
    if "parent" in others:
        titles = dict(zip(codes, names, strict=False))  # A parent may be given by its code.
        pairs = zip(names, others["parent"], strict=True)
        parents = {name: titles.get(parent, parent) for name, parent in pairs if parent}
        return pl.Series(PATH_MARK.join(_lineage(name, parents)) for name in names)
    return _paths_by_code(names, codes)


def _lineage(name: str, parents: dict[str, str]) -> list[str]:
    line = [name]
    while (parent := parents.get(line[0])) and parent not in line:
        line.insert(0, parent)
    return line


def _paths_by_code(names: pl.Series, codes: pl.Series) -> pl.Series:
    """An official list is an outline: 31-33, then 311 under it, then 3111 under that."""
    outline: list[tuple[str, str]] = []
    paths, children = [], 0
    for code, name in zip(codes, names, strict=False):
        while code and outline and not _is_within(code, outline[-1][0]):
            outline.pop()
        children += bool(code and outline)
        outline += [(code, name)] if code else []
        paths.append(PATH_MARK.join(dict.fromkeys(step for _, step in outline)) if code else "")
    are_row_numbers = set(codes) <= set(map(str, range(len(codes) + 1)))
    is_outline = 2 * children > len(names) and not are_row_numbers
    return pl.Series(paths if is_outline else [""] * len(names), dtype=pl.String)


def _is_within(code: str, parent: str) -> bool:
    if span := re.fullmatch(r"(\d\d)-(\d\d)", parent):
        return span[1] <= code[:2] <= span[2]
    is_section = parent.isalpha() and len(parent) == 1 and code[0].isdigit()
    return is_section or (code != parent and code.startswith(parent) and not code.isalpha())
