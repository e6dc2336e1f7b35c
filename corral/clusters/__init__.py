"""The places where models run."""
