"""The production back end: Kubernetes Jobs, KServe and vLLM."""
