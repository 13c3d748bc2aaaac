"""How right a model's answers are on a data set."""
