"""Measure and store a device's peak rates."""
