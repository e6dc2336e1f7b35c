"""What a model must pass: the stress check and the family-friendly evaluation."""
