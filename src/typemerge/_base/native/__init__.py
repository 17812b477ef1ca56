"""What all kernels share: buffers, sorting and hashing, and all that depends on the compiler or the system."""
