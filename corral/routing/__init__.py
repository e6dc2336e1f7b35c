"""Which model gets an app's traffic, and the evidence on which that changes."""
