"""The commands. Each module imports what is slow inside its functions, so `--help` is quick."""
