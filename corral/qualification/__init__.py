"""Whether a candidate is as good as another model, tested offline before it gets any traffic."""
