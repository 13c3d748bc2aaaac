"""Passes: each makes a new graph, or a finding about one, whichever format it came from."""
