"""The calling side of an agent: starting it, the messages to it, and its device as a `Driver`."""
