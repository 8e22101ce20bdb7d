"""OpenVINO: the findings for its table of layers."""
