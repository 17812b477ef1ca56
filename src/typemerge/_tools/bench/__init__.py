"""`typemerge bench`: comparing hashers, and timing whole links."""
