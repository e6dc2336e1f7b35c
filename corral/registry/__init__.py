"""The record of what was submitted and what it holds."""
