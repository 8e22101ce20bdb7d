"""A document, or its data, as text of one kind."""
