"""The numbers that were fitted to data, which `scripts/fit.py` writes to `fitted.toml`.

A model copies them when it is trained and saves its copy, so fitting them again changes no saved
model. Code that runs while predicting must therefore read the model's copy, and never `FITTED`.
"""

import tomllib
from pathlib import Path
from typing import Any, TypeAlias

Numbers: TypeAlias = dict[str, Any]  # One section of the file.
Fitted: TypeAlias = dict[str, Numbers]

FILE = Path(__file__).with_suffix(".toml")
FITTED: Fitted = tomllib.loads(FILE.read_text(encoding="utf-8"))
