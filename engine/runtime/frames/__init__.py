"""Preprocess images on the device, and filter a detector's candidates there."""
