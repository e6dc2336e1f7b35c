"""The one way to a reply for apps and battles, with OpenAI's API in front of it."""
