"""The MSF container and one module per PDB stream, for reading and writing. Not public API."""
