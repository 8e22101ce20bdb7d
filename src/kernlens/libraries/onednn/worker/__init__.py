"""The child process that loads a libdnnl and carries out plans. Only `messages` is for others."""
