"""Measure methods on labelled rows, and write the reports of evaluations and counts."""
