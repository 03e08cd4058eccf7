"""What `fast` and `best` learn from: each scorer has an opinion of a place's category."""
