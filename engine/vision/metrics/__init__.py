"""The metrics that score a model's predictions on a data set."""
