"""`typemerge info`: what a PDB or an image is."""
