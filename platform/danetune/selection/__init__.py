"""Ensemble selection, calibration, the leaderboard, and confidence intervals for its scores."""
