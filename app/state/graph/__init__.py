"""The network's diagram, its feature maps and the layer editor."""
