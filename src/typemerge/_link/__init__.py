"""The link: objects in, one PDB out. `driver.py` lists its passes."""
