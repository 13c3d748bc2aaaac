"""A device's measured limits."""
