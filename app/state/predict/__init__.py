"""Predictions for the input on screen, for all inputs, and for live video."""
