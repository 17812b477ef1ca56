"""`typemerge-link`: stands in for lld-link or link.exe, and writes the PDB in their place."""
