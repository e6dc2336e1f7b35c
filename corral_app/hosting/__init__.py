"""Starting Prefect's server, a worker and the API."""
