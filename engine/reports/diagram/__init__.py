"""Lay out and colour a diagram of a network, for the window and for SVG files."""
