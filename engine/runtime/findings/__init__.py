"""What checks, calibration and tuning have found out about a device, and where that is stored."""
