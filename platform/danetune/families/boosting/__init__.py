"""What the gradient-boosting families share: their rows, their loop and their predictor."""
