"""The parts of the session: state and signals, with no widgets."""
