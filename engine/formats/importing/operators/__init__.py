"""Build the graph's operators from a format's layers, in ways that all formats share."""
