"""The Accuracy workspace, which shows whether the model's results are right."""
