"""`typemerge hash`: stores the hashes of inputs, in them or beside them."""
