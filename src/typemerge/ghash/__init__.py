"""Global type hashes and the deduplicator that uses them. Knows no PDB layout. Not public API."""
