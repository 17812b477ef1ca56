"""`typemerge verify`. Each module checks one part of a file; the kernels hold the loops over records."""
