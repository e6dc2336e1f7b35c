"""vLLM, whichever cluster runs it."""
