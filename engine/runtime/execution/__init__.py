"""Run one plan on one driver: its programs, its buffers and the records of its runs."""
