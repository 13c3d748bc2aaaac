"""The network as a drawing: layers in steps, steps in blocks, laid out and coloured."""
