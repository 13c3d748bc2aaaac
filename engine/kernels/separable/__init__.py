"""A depthwise convolution and the pointwise convolutions around it, computed in one launch."""
