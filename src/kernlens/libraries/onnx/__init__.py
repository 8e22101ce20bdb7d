"""ONNX Runtime: any node of a profile, as a model of its own."""
