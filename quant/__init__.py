"""The workstation's half: convert a checkpoint, calibrate, quantize."""
