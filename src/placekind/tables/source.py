"""A file to read, with the options that say how."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from placekind.errors import PlacekindError
from placekind.outputs import check_output
from placekind.tables.chunks import Chunks
from placekind.tables.columns import Columns
from placekind.tables.files import read_chunks, read_table
from placekind.tables.formats.base import Reading
from placekind.tables.positions import Georeference
from placekind.tables.rows import OpenTable

OTHER_INPUTS = ("categories", "photos", "compare", "decisions", "model")


@dataclass(frozen=True)
class Source:
    file: Path
    columns: Columns = field(default_factory=dict)
    encoding: str | None = None
    layer: str | None = None
    reference: Georeference = field(default_factory=Georeference)
    others: tuple[Path, ...] = ()  # The run's other inputs, which no output may replace either.

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """`options` holds a command's arguments by name."""
        given = {name: value for name, value in options.items() if value is not None}
        return cls(
            Path(given["file"]),
            {n.removesuffix("_column"): v for n, v in given.items() if n.endswith("_column")},
            given.get("encoding"),
            given.get("layer"),
            Georeference(**{n: given[n] for n in ("crs", "datum", "swap_axes") if n in given}),
            tuple(Path(given[name]) for name in OTHER_INPUTS if name in given),
        )

    def open(self) -> OpenTable:
        headers = self.columns.values()
        whole = read_table(self.file, encoding=self.encoding, layer=self.layer, headers=headers)
        return self.opened(whole)

    def chunks(self, most_rows: int) -> Chunks:
        how = Reading(self.encoding, self.layer, frozenset(self.columns.values()))
        return read_chunks(self.file, how, most_rows)

    def opened(self, table: pa.Table, is_partial: bool = False) -> OpenTable:
        """For the file's table, or a chunk of it."""
        return OpenTable(table, self.file.parent, is_partial, self.reference)

    def check_output(self, output: Path, folder: bool = False) -> None:
        if self.file.is_dir() and self.file.resolve() in output.resolve().parents:
            raise PlacekindError(f"The output {output} is within the input. Choose another folder.")
        for source in (self.file, *self.others):
            check_output(output, source=source, folder=folder)
