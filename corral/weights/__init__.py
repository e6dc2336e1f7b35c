"""Finding, inspecting, moving and storing model weights."""
