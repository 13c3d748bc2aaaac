"""The importer toolkit: what the readers of all model formats share."""
