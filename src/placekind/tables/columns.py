"""Find which of a table's columns plays which role."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache
from typing import TypeAlias

import polars as pl

from placekind.errors import PlacekindError, choices
from placekind.tables.fields import FIELDS, Field, details_among, names_of
from placekind.tables.frames import Table, column_named, column_names, take_rows
from placekind.tables.nested import InnerColumns, leaves, listed
from placekind.tables.values import clean_text, rows_matching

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
LABEL_WORDS = (
    r"(?i)(?<![a-z])(naics|sic|nace|naf|isic|anzsic|scian|mcc)(?![abe-z])|categor|kategor|industr"
    r"|sector|activit|branche|classification|(business|facility|premises?|licen[cs]e).?type|行业"
)
LIST_OF_TEXTS = r"""(?s)^\[\s*((['"].*['"]|null)\s*)?\]$"""  # "[deleted]" is none.
_RANKS = {
    (role, spelling): rank
    for role, field in FIELDS.items()
    for rank, group in enumerate([role.replace("_", ""), *field.spellings])
    for spelling in group.split()
}


def plain_header(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


@lru_cache(maxsize=4_096)
def _roles(header: str) -> dict[str, int]:
    """Give the roles that a header could have, each with its rank. The lowest rank wins."""
    plain = plain_header(header)
    ranks = {role: _RANKS[role, plain] for role in FIELDS if (role, plain) in _RANKS}
    return ranks | {header: -1} if header in FIELDS else ranks


def could_have_role(header: str, role: str) -> bool:
    return role in _roles(header)


def is_field_header(cell: str) -> bool:
    """Tell whether a header could have any role, even that of a detail such as "Street"."""
    return bool(_roles(cell))


def is_main_header(cell: str) -> bool:
    """Tell whether a header could have a role other than a detail's, as a title seldom could."""
    return len(_roles(cell)) > len(details_among(_roles(cell)))


def check_roles(chosen: Columns, fields: list[Field]) -> None:
    for role in chosen:
        if role not in (roles := names_of(fields)):
            raise PlacekindError(f"No column has the role {role!r}. {choices(role, roles)}")


def find_columns(
    table: Table, roles: Iterable[str], chosen: Columns, taken: Collection[str] = ()
) -> dict[str, pl.Series]:
    """Find the column for each role that has one. It keeps the name that it has in the table."""
    headers, found, taken = column_names(table), {}, {*taken, *chosen.values()}
    for role in roles:
        if role not in chosen:
            free = [header for header in headers if header not in taken]
            if (column := _usual_column(table, role, free, chosen.get("name", ""))) is not None:
                found[role] = column
                taken.add(column.name)
        elif chosen[role] != NO_COLUMN or NO_COLUMN in headers:
            found[role] = named_column(table, chosen[role], role)
    return found


def named_column(table: Table, path: str, role: str) -> pl.Series:
    """Find the column that the user named. A dot reaches into a nested one: "names.primary"."""
    headers = column_names(table)
    for header, *keys in ([path], path.split(".")):
        alike = [h for h in headers if plain_header(h) == plain_header(header) != ""]
        column = _only(table, role, [h for h in headers if h == header] or alike)
        for key in keys:
            column = None if column is None else InnerColumns(column).get(key)
        if column is not None:
            return column
    raise PlacekindError(f"The table has no column {path!r}. {choices(path, headers)}")


def read_groups(table: Table, header: str) -> pl.Series:
    """Read the column by whose values the rows are grouped. An empty cell is a group too."""
    return clean_text(named_column(table, header, "by"))


def _usual_column(table: Table, role: str, free: list[str], name_path: str) -> pl.Series | None:
    """Find a role among the `free` headers, and beside a nested name such as "venue.name"."""
    for levels in LEVEL_COLUMNS if role == "category" else ():
        steps = [clean_text(column_named(table, header)) for header in levels if header in free]
        if len(steps) > 1 and role not in map(plain_header, free):
            header = " + ".join(step.name for step in steps)
            return pl.select(pl.concat_str(steps, separator=";").alias(header)).to_series()
    parent = name_path.rpartition(".")[0]
    is_nested = parent and role in IN_NESTED_PLACE and not parent.endswith("tags")  # OSM's.
    beside = [key for key in _keys_in(table, parent) if key not in free] if is_nested else []
    ranks = {header: _roles(header)[role] for header in free + beside if role in _roles(header)}
    if not ranks:
        return None
    if (best := min(ranks, key=ranks.__getitem__)) in beside:
        return named_column(table, f"{parent}.{best}", role)
    return _only(table, role, [header for header in free if ranks.get(header) == ranks[best]])


def _keys_in(table: Table, parent: str) -> list[str]:
    if flat := [header for header in column_names(table) if header.startswith(f"{parent}.")]:
        return [header.removeprefix(f"{parent}.") for header in flat]  # As pandas flattens JSON.
    with suppress(PlacekindError):
        return InnerColumns(named_column(_first_rows(table), parent, "name")).keys
    return []


def _first_rows(table: Table) -> Table:
    return take_rows(table, pl.int_range(min(len(table), 100), eager=True))


def _only(table: Table, role: str, matches: list[str]) -> pl.Series | None:
    if len(matches) > 1:
        raise PlacekindError(
            f"{_rivals(matches, role)}. Rename one, or choose with --{role}-column."
        )
    return column_named(table, matches[0]) if matches else None


def _rivals(headers: list[str], role: str) -> str:
    return f"The columns {' and '.join(map(repr, headers[:10]))} could each be the {role}"


def innermost(column: pl.Series, role: str) -> pl.Series:
    """Take from a column of objects the strings, or lists of them, that it holds for a role."""
    inner = InnerColumns(column)
    if (found := inner.get(*FIELDS[role].inner_keys)) is not None:
        return innermost(found, role)
    if inner.keys and inner.are_most:
        raise PlacekindError(
            f"The column {column.name!r} holds nested values. Choose the {role} among them with "
            f"--{role}-column. {choices(role, (f'{column.name}.{key}' for key in inner.keys))}"
        )
    return column


def read_text(column: pl.Series, role: str) -> pl.Series:
    """Read a role's clean text, also from objects. A list gives its first item, or a whole post."""
    column, is_whole = innermost(column, role), role == "text"

    def from_lists(cells: pl.Series) -> pl.Series:
        texts = [" ".join(items if is_whole else items[:1]) for items in listed(cells)]
        return pl.Series(cells.name, texts, pl.String)

    if column.dtype == pl.List(pl.String) and not is_whole:  # Far quicker, as for websites.
        column = column.list.filter(pl.element() != "").list.first()
    elif isinstance(column.dtype, pl.List) and column.dtype.inner != pl.Binary:
        column = from_lists(column)
    elif rows := rows_matching(column, LIST_OF_TEXTS):
        column = column.clone().scatter(rows, from_lists(column[rows]))
    return clean_text(column)


def unless_named(chosen: Columns, *roles: str) -> AbstractContextManager[None]:
    """Skip an optional column that is ambiguous or cannot be read, unless the user named it."""
    return suppress(PlacekindError) if chosen.keys().isdisjoint(roles) else nullcontext()


def optional_texts(
    table: Table, roles: Iterable[str], chosen: Columns, taken: Collection[str] = ()
) -> dict[str, pl.Series]:
    """Read the text of each role that a table has, from the columns that are not `taken`."""
    found, possible = {}, {*chosen, *(role for h in column_names(table) for role in _roles(h))}
    for role in filter(possible.__contains__, roles):
        with unless_named(chosen, role):
            for column in find_columns(table, [role], chosen, taken).values():
                found[role] = read_text(column, role)
    return found


def label_candidates(table: Table) -> list[str]:
    """List the headers that suggest labels, with those of codes last."""
    headers = [header for header in column_names(table) if re.search(LABEL_WORDS, header)]
    found = [header for header in headers if not re.search("(predicted|sure)_category$", header)]
    return sorted(found, key=lambda header: bool(re.search("(?i)(code|id)$", header)))


def missing_column(table: Table, role: str) -> PlacekindError:
    """Make the error for a role that no column has. It suggests headers, and paths within them."""
    headers, top = column_names(table), _first_rows(table)
    inner = [leaf for h in headers[:50] for leaf in leaves(column_named(top, h)) if leaf.name != h]
    similar = [header for header in headers if role in re.split(r"[\W_]", header.casefold())]
    candidates = label_candidates(table) if role == "category" else similar
    for path in (leaf.name for leaf in inner):
        if any(could_have_role(key, role) for key in path.split(".")[1:]):
            candidates.append(path)
    cause = _rivals(candidates, role) if len(candidates) > 1 else f"The table has no {role} column"
    both = ", or one that holds both with --position-column" if role == "lon" else ""
    advice = f"{cause}. Name the column that holds it with --{role}-column{both}. "
    advice += choices(role, dict.fromkeys([*candidates, *headers]))
    if not any(is_main_header(header) or re.fullmatch(NUMBERED, header) for header in headers):
        advice += f" If the first line is no header, use numbers: --{role}-column column_1."
    texts = (leaf for leaf in inner if role == "text" and leaf.dtype == pl.String)
    words = {leaf.name: leaf.str.count_matches(r"\w \w|\p{Han}").sum() for leaf in texts}
    if any(words.values()):  # A platform may call a post's text anything.
        advice += f" The field with the most words is {max(words, key=words.__getitem__)!r}."
    return PlacekindError(advice)


def describe(found: Mapping[str, pl.Series], title: str = "Columns used") -> str:
    used = (role if c.name == role else f"{role} = {c.name!r}" for role, c in found.items())
    return f"{title}: {', '.join(used)}."
