"""`typemerge pack`: objects in; one type server, and copies of the objects that refer to it, out."""
