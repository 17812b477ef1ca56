"""From command-line arguments to objects, and from objects to the files that they depend on."""
