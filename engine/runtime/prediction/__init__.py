"""Take inputs through a network to their results: in batches, as tiles, and in stages."""
