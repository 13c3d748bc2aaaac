"""Start an agent, exchange messages with it, and use its device as a `Driver`."""
