"""The HTTP front end: the APIs of OpenAI and Anthropic, on one loaded model."""
