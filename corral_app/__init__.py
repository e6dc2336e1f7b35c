"""The two front doors: the command line and the HTTP API."""

import gc

# Imports make many objects and little garbage; collecting is a quarter of a short command.
gc.set_threshold(100_000)
