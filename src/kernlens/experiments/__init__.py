"""Running several arms against each other, so that noise falls on all alike."""
