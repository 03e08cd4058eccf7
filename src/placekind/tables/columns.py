"""Find which of a table's columns plays which role."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

import polars as pl

from placekind.errors import PlacekindError, choices
from placekind.tables.fields import FIELDS, details_among
from placekind.tables.frames import Table, column_at, column_named, column_names
from placekind.tables.nested import InnerColumns, listed
from placekind.tables.values import clean_text

# The user's choices, from role to column: {"name": "Shop title"}.
Columns: TypeAlias = Mapping[str, str]

# One column for each level of a label, as in many exports from AMap.
LEVEL_COLUMNS = (("大类", "中类", "小类"), ("一级分类", "二级分类", "三级分类"))
# The columns of a table that has no header.
NUMBERED = r"column_\d+"
# In place of a header: no column has the role, whatever it is called.
NO_COLUMN = "none"
IN_NESTED_PLACE = ("lon", "lat", "position", "category")
# Words in the header of a column that may hold labels, such as "NAICS Description".
LABEL_WORDS = re.compile(
    r"(?i)(?<![a-z])(naics|sic|nace|naf|isic|anzsic|scian|mcc)(?![abe-z])|categor|kategor|industr"
    r"|sector|activit|branche|classification|(business|facility|premises?|licen[cs]e).?type|行业"
)
_MAIN_FIELDS = [field for field in FIELDS.values() if not details_among([field.name])]
_MAIN_SPELLINGS = {word for f in _MAIN_FIELDS for word in " ".join([f.name, *f.spellings]).split()}


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


def is_main_header(cell: str) -> bool:
    """Tell whether a header could have a role other than a detail's, as a title seldom could."""
    return _plain(cell) in _MAIN_SPELLINGS


def is_field_header(cell: str) -> bool:
    """Tell whether a header could have any role, even that of a detail such as "Street"."""
    return any(could_have_role(cell, role) for role in FIELDS)


def could_have_role(header: str, role: str) -> bool:
    return bool(_matching([header], role, FIELDS[role].spellings))


def says_lat_first(header: str) -> bool:
    return re.search("^lat|lat(itude)?(lon|lng)", _plain(header)) is not None


def check_roles(chosen: Columns, roles: Sequence[str]) -> None:
    for role in chosen:
        if role not in roles:
            raise PlacekindError(f"No column has the role {role!r}. {choices(role, roles)}")


def find_columns(
    table: Table, roles: Iterable[str], chosen: Columns, ignored: Collection[str] = ()
) -> dict[str, pl.Series]:
    """Find the column for each role that has one. It keeps the name that it has in the table."""
    found: dict[str, pl.Series] = {}
    for role in roles:
        if chosen.get(role) in {NO_COLUMN} - {*column_names(table)}:
            continue
        taken = {*chosen.values(), *ignored, *(column.name for column in found.values())}
        if role in chosen:
            column: pl.Series | None = _named(table, role, chosen[role])
        else:
            column = _usual(table, role, taken, _beside_name(table, role, chosen))
        if column is not None:
            found[role] = column
    return found


def read_groups(table: Table, header: str) -> pl.Series:
    """Read the column by whose values the rows are grouped. An empty cell is a group too."""
    return clean_text(_named(table, "by", header))


def _named(table: Table, role: str, header: str) -> pl.Series:
    """Find the column that the user named. A dot reaches into a nested one: "names.primary"."""
    column = _only(table, role, _matching(column_names(table), header, ()))
    if column is None and "." in header:
        outer, *keys = header.split(".")
        column = _only(table, role, _matching(column_names(table), outer, ()))
        for key in keys:
            column = None if column is None else InnerColumns(column).get(key)
    if column is None:
        raise PlacekindError(
            f"The table has no column {header!r}. {choices(header, column_names(table))}"
        )
    return column


def _beside_name(table: Table, role: str, chosen: Columns) -> dict[str, str]:
    """List the paths beside a nested name, by key: "venue.name" has "venue.location" beside it."""
    parent = chosen.get("name", "").rpartition(".")[0]
    if role not in IN_NESTED_PLACE or not parent or parent.endswith("tags"):  # OpenStreetMap's.
        return {}
    flat = [header for header in column_names(table) if header.startswith(f"{parent}.")]
    if flat:  # As pandas flattens JSON.
        return {path.removeprefix(f"{parent}."): path for path in flat}
    top = table.slice(0, 100) if hasattr(table, "slice") else table.head(100)
    with suppress(PlacekindError):
        return {key: f"{parent}.{key}" for key in InnerColumns(_named(top, "name", parent))}
    return {}


def _usual(
    table: Table, role: str, taken: Collection[str], nested: Mapping[str, str]
) -> pl.Series | None:
    headers = ["" if header in taken else header for header in column_names(table)]
    if role == "category" and "category" not in map(_plain, headers):
        for names in LEVEL_COLUMNS:
            if len(used := [name for name in names if name in headers]) > 1:
                return _joined_levels(table, used)
    matches = _matching([*headers, *nested], role, FIELDS[role].spellings)
    if matches and matches[0] >= len(headers):
        return _named(table, role, [*nested.values()][matches[0] - len(headers)])
    return _only(table, role, [at for at in matches if at < len(headers)])


def _joined_levels(table: Table, names: list[str]) -> pl.Series:
    steps = (clean_text(column_named(table, name)) for name in names)
    return pl.select(pl.concat_str(steps, separator=";").alias(" + ".join(names))).to_series()


def _matching(headers: list[str], name: str, groups: Sequence[str]) -> list[int]:
    matches, plain = [at for at, h in enumerate(headers) if h == name], list(map(_plain, headers))
    for spellings in (set(group.split()) for group in (_plain(name), *groups)):
        matches = matches or [at for at, header in enumerate(plain) if header in spellings]
    return matches


def _only(table: Table, role: str, matches: list[int]) -> pl.Series | None:
    headers = column_names(table)
    if len(matches) > 1:
        rivals = " and ".join(repr(headers[at]) for at in matches[:10])
        raise PlacekindError(
            f"The columns {rivals} could each be the {role}. "
            f"Rename one, or choose with --{role}-column."
        )
    return column_at(table, matches[0]).alias(headers[matches[0]]) if matches else None


def innermost(column: pl.Series, role: str) -> pl.Series:
    """Take from a column of objects the strings, or lists of them, that it holds for a role."""
    fields = InnerColumns(column)
    if (inner := fields.first(*FIELDS[role].inner_keys)) is not None:
        return innermost(inner, role)
    if fields and fields.share > 0.5:
        paths = [f"{column.name}.{key}" for key in fields]
        raise PlacekindError(
            f"The column {column.name!r} holds nested values. Choose the {role} among them with "
            f"--{role}-column. {choices(role, paths)}"
        )
    return column


def plain_text(column: pl.Series, role: str) -> pl.Series:
    """Read clean text. A list gives its first name or all of a text, and "[deleted]" is no list."""
    if column.dtype == pl.String and column.str.starts_with("[").any():
        rows = column.str.contains(r"""(?s)^\[\s*(['"].*['"]|null)?\s*\]$""").arg_true()
    elif isinstance(column.dtype, pl.List):
        rows = pl.int_range(len(column), eager=True)
    else:
        return clean_text(column)
    if len(rows):
        texts = [" ".join(items if role == "text" else items[:1]) for items in listed(column[rows])]
        others = column.clone() if column.dtype == pl.String else pl.Series(texts, dtype=pl.String)
        column = others.scatter(rows, texts)
    return clean_text(column)


def label_candidates(table: Table) -> list[str]:
    """List the headers that suggest labels, with those of codes last."""
    headers = filter(LABEL_WORDS.search, column_names(table))
    found = [header for header in headers if not re.search("(predicted|sure)_category$", header)]
    return sorted(found, key=lambda header: bool(re.search("(?i)(code|id)$", header)))


def missing_column(table: Table, role: str) -> PlacekindError:
    headers = column_names(table)
    candidates = [header for header in headers if role in re.split(r"[\W_]", header.casefold())]
    if role == "category":
        candidates = label_candidates(table)
    for at, header in enumerate(headers[:50]):
        keys = list(InnerColumns(column_at(table, at).head(100)))
        candidates += [f"{header}.{keys[n]}" for n in _matching(keys, role, FIELDS[role].spellings)]
    if len(candidates) > 1:
        cause = f"The columns {' and '.join(map(repr, candidates[:10]))} could each be the {role}"
    else:
        cause = f"The table has no {role} column"
    both = ", or one that holds both with --position-column" if role == "lon" else ""
    advice = f"{cause}. Name the column that holds it with --{role}-column{both}. "
    advice += choices(role, dict.fromkeys([*candidates, *headers]))
    if not any(is_main_header(header) or re.fullmatch(NUMBERED, header) for header in headers):
        advice += f" If the first line is no header, use numbers: --{role}-column column_1."
    return PlacekindError(advice)


def describe(found: Mapping[str, pl.Series | None], title: str = "Columns used") -> str:
    columns = {role: column.name for role, column in found.items() if column is not None}
    used = (role if name == role else f"{role} = {name!r}" for role, name in columns.items())
    return f"{title}: {', '.join(used)}."
