"""Builds the tables that span all modules: globals, publics, section contributions and frame data."""
