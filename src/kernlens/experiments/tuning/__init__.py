"""`tune`: trying remedies on an unedited program, and proving the best."""
