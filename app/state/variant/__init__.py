"""Which variant is open: the model, its settings and the device."""
