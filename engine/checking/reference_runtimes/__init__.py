"""Other inference runtimes, with which Layerscope compares its outputs and its speed."""
