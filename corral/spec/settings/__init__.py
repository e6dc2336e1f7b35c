"""All that a cluster file or its blocks can say."""
