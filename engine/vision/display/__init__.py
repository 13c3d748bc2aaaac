"""Describe how predictions and output tensors are shown, independently of any toolkit."""
