"""Labelled pictures, in the layouts that their tools write."""
