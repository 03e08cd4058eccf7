"""The methods that the M3PA paper compares with."""
