"""Turn text and images into numbers, without labels."""
