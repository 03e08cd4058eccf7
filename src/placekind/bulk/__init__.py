"""Annotate tables of any size with a trained model: in chunks on one machine, or on Ray."""
