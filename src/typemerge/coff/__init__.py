"""COFF objects, archives, images and linker maps. Nothing here knows what a type is. Not public API."""
