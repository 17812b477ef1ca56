"""The file formats that hold a PDB's numbered streams. They know nothing of what a stream means."""
