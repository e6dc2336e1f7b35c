"""Where models come from: the Hub, a folder or a bucket."""
