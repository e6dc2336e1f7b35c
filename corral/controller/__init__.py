"""The loop that restarts, wakes, scales and puts to sleep the servers that have been deployed."""
