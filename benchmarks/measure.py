"""Time whole processes, and print Markdown tables."""

import os
import subprocess
import sys
import time

from sklearn.metrics import accuracy_score, f1_score


def run_python(*arguments: object) -> tuple[float, float]:
    """Seconds and peak gigabytes of a Python process."""
    # A child's peak starts at its parent's size, so a small process stands in between.
    command = [sys.executable, "-S", "-c", _REPORTER, sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    peak = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()[-1]
    unit = 1 if os.uname().sysname == "Darwin" else 1024
    return time.perf_counter() - start, int(peak) * unit / 1e9


_REPORTER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def accuracy_and_f1(true, predicted) -> str:
    f1 = f1_score(true, predicted, average="macro")
    return f"{100 * accuracy_score(true, predicted):.1f} / {100 * f1:.1f}"


def print_table(title: str, columns: dict[str, dict[str, str]]) -> None:
    """`columns` maps each data set to its figures by row name."""
    if not columns:
        return
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
    for row in dict.fromkeys(row for figures in columns.values() for row in figures):
        print(f"| {row} | {' | '.join(figures.get(row, '') for figures in columns.values())} |")
    sys.stdout.flush()
