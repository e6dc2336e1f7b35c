"""Alembic migrations. A file is named `<revision>_<subject>.py`, and revisions count up."""
