"""`transformers serve`, which answers one request at a time."""
