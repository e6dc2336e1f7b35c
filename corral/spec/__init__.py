"""Plain values: a submission, its plan, its id and a cluster's settings."""
