"""Fill this package's HTML templates. Whatever goes into them is escaped."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from placekind.outputs import atomic


def write_page(template: str, path: Path, **values: Any) -> None:
    templates = Environment(
        loader=PackageLoader("placekind.evaluation", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template(template).render(values)
    with atomic(path) as draft:
        draft.write_text(page, encoding="utf-8")
