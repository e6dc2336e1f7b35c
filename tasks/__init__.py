"""Prefect tasks, one pipeline stage to a file."""
