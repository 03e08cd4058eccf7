"""The methods that the CoVLA paper compares with."""
