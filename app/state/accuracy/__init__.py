"""Scores on a data set, and verification."""
