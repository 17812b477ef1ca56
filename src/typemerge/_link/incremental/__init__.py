"""`link --incremental`: what a link saves beside its PDB, and how the next one uses it. `passes.py` tells how."""
