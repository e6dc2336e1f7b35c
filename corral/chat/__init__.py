"""From a conversation to a reply: formatting, truncation and best-of."""
