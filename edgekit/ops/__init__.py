"""One function for each use case. A front end parses its input, calls one of these, and shows the events."""
