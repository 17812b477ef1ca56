"""Builds the PDB's modules: one for each object, and the linker's own."""
