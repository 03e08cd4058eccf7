"""Each view is one kind of evidence about a place."""
