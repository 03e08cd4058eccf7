"""The scorers of `fast` and `best`. Each scores a place's categories by one kind of evidence."""
