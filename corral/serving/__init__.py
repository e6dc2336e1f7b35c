"""Running a model server and talking to it."""
