"""Answer clients that keep the conversation themselves, and send all of it with each request."""
