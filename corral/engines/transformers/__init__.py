"""`transformers serve`, on a CPU."""
