from typemerge._base.native.buffers cimport u16, u32


cdef packed struct Contribution:
    u16 section  # From 1.
    u16 padding
    u32 offset
    u32 size
    u32 flags
    u16 module  # From 0.
    u16 more_padding
    u32 data_crc
    u32 relocation_crc


cpdef enum:
    # Entries of both kinds start with their address, in objects and in the PDB alike.
    FPO_SIZE = 16
    FRAME_DATA_SIZE = 32
    FRAME_PROGRAM = 20  # Where a frame data entry refers to the string table.
