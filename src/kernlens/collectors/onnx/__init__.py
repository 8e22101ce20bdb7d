"""Runs an ONNX model on made-up inputs, in a child process, and records where the time goes."""
