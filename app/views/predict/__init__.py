"""The Predict workspace, which shows what the model predicts."""
