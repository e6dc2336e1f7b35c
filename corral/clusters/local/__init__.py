"""The default back end: processes on this machine."""
