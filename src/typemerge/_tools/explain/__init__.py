"""The reports on merged types: `stats`, `odr` and `dump`."""

# Here, so that `--help` can show them without loading numpy.
GROUPINGS = ("kind", "name", "template", "header", "object", "stream")
DEFAULT_TOP = 10
