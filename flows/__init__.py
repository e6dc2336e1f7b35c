"""Prefect flows, one to a file."""
