"""Merges the types of many inputs, with digests from wherever they are cheapest."""
