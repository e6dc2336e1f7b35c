"""Battles, ratings and the rules for retiring models."""
