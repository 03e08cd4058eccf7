"""What both classifiers share: the estimator, its model, the added columns and the audit."""
