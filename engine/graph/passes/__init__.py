"""Graph passes. Each makes a new graph or analyses one, whichever format it came from."""
