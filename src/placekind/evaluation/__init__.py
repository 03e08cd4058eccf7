"""Measure methods on labelled rows."""
