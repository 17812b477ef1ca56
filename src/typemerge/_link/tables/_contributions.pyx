"""Lists what an object contributed to the image."""

from libc.string cimport memset

from typemerge._base.native.buffers cimport Bytes, Vector, contents, extend, release, u16
from typemerge._placement._sections cimport PLACED, Placement
from typemerge.pdb._addresses cimport Contribution
from typemerge.pdb._hashes cimport crc32


def contributions_of(Placement placement, u16 module):
    """An entry for each placed section that is not empty. `module` counts from 0."""
    cdef Vector entries = Vector(NULL, 0, 0)
    cdef Contribution* entry
    cdef size_t index
    cdef Bytes data
    try:
        with nogil:
            for index in range(placement.coff.section_count):
                if placement.places[index].fate != PLACED or not placement.coff.headers[index].SizeOfRawData:
                    continue
                entry = <Contribution*>memset(extend(&entries, sizeof(Contribution)), 0, sizeof(Contribution))
                entry.section = <u16>placement.image.section_at(placement.places[index].rva)
                entry.offset = placement.places[index].rva - placement.image.sections[entry.section - 1].rva
                entry.size = placement.coff.headers[index].SizeOfRawData
                entry.flags = placement.coff.headers[index].Characteristics
                entry.module = module
                placement.coff.section_data(index, &data)
                entry.data_crc = crc32(data.data, data.size)
        return contents(&entries)
    finally:
        release(&entries)
