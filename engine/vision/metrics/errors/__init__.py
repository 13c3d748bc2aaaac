"""Error analysis: which mistakes a model makes, what they cost, and where they are commonest."""
