"""An error analysis in sentences, tables and thumbnails, and the changes between two scores."""
