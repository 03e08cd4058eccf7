"""Labels with levels, such as "Dining > Restaurant > Pizzeria" or "美食;中餐厅"."""

import re

LEVEL_MARK = r"\s*[;>；]\s*"


def levels(label: str) -> list[str]:
    return re.split(LEVEL_MARK, label)
