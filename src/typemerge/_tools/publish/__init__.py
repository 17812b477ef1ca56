"""`typemerge publish`: copies into a symbol store."""
