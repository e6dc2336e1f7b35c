"""What serves a model: one package for each engine, and what they share."""
