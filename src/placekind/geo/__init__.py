"""Positions on the globe: distances, neighbours and areas."""
