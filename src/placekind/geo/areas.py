"""Tell a town's name from a venue's, by the country or state that follows it."""

import gettext
import re
from functools import cache

from placekind.extras import naming_extras

# Apps name a country in their user's language.
LANGUAGES = ("de", "es", "fr", "it", "pt", "nl", "sv", "fi", "pl", "tr", "id", "ru", "ja", "zh_CN")
ABBREVIATING_COUNTRIES = ("US", "CA", "AU")  # As in "Falls Church, VA".
TOWN = r"[^\W\d]+(?:(?:\.? |-)[^\W\d]+){0,3}"


def is_area(name: str) -> bool:
    """Return True for "Park City, Utah" and "Japan", and False for "Museum of Art, Boston"."""
    town, *regions = (part.strip() for part in name.casefold().split(","))
    if not regions:
        return bool(town) and town in _regions()
    return re.fullmatch(TOWN, town) is not None and all(part in _regions() for part in regions)


@cache
def _regions() -> frozenset[str]:
    """Return the names of the countries, and of their states or other largest parts."""
    with naming_extras():
        import pycountry

    countries = [getattr(c, "common_name", c.name) for c in pycountry.countries]
    names = [*countries, "USA", "UK", "Russia", "Turkey", "Korea", "Czech Republic"]
    for language in LANGUAGES:
        catalog = gettext.translation("iso3166-1", pycountry.LOCALES_DIR, [language], fallback=True)
        names += map(catalog.gettext, countries)
    for state in pycountry.subdivisions:
        if state.parent_code is None:
            names.append(state.name.partition(" [")[0])  # "Wales [Cymru GB-CYM]"
            if state.country_code in ABBREVIATING_COUNTRIES:
                names.append(state.code.partition("-")[2])
    return frozenset(name.casefold() for name in names)
