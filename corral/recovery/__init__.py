"""Finding and repairing what crashes leave behind."""
