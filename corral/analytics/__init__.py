"""The registry's history as tables and reports, for analysts."""
