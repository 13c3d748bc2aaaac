"""Find the drivers of this machine, try each in a process of its own, and load those that work."""
