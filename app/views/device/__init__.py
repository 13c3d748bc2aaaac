"""The Device workspace, which shows what the device is and whether it works."""
