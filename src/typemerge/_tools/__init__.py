"""The commands beside the link. Each is a typed function that returns a result and prints nothing."""
