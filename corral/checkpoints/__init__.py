"""What a model is, from its configs and tensor headers."""
