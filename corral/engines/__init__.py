"""The clients of the model servers."""
