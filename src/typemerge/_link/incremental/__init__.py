"""`link --incremental`: what a link saves beside its PDB, and how the next one uses it. `driver.py` tells how.

This is a layer over the full link's passes. It calls them, and none of them imports it.
"""
