"""`typemerge edit`: changes to a finished PDB."""
