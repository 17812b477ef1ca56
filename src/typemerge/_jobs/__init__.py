"""The jobs: each is a typed function that returns a result object and prints nothing."""
