"""The review page and the prediction server."""
