"""The layers that end a model on the host, where sizes may depend on the data."""
