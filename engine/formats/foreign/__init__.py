"""What the TFLite and OpenVINO readers share. Both say their layers in ONNX's operators."""
