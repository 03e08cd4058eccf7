"""Learning, on arrays alone: folds, training, blending, calibration and the model folder."""
