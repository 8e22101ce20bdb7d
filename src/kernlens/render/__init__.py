"""Results to text, JSON, CSV, Markdown, HTML and exports."""
