"""Stores, and getting weights into them."""
