"""`typemerge diff`: whether the symbols of two PDBs have the same types."""
