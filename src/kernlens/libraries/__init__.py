"""A folder for each library whose work kernlens can explain or run again."""
