"""Refusing in seconds what would fail later, and planning the rest."""
