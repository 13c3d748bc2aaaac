"""Find the drivers of this machine, and test each in a process of its own."""
