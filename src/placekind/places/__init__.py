"""Points of interest: the M3PA paper's task."""
