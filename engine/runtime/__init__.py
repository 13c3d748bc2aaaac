"""Carry out a plan on a driver: programs, buffers, the network and the tuner."""
