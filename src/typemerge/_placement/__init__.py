"""Reads an image and its map: which inputs are in the program, and where their sections went."""
