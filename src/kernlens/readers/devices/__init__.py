"""The files of GPU makers' own profilers."""
