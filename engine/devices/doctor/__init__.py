"""The doctor: it finds what keeps a device from working, and says how to fix it."""
