"""The Device workspace: what is the device, and does it work?"""
