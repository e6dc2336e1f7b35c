"""What developers submit, and the registry that records what became of it."""
