"""Prefect blocks: the configuration that operators edit in the UI."""
