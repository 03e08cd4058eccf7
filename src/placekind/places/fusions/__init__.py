"""A fusion turns the views' evidence into one logit for each category."""
