"""Each result as a document."""
