"""What every layer needs: errors, files, threads, timing, and the primitives of the kernels."""
