class KernlensError(Exception):
    """Something could not be done. The message names the cause and the way out."""
