"""What every method shares: training, calibration, and the model folder."""
