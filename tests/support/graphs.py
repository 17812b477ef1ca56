"""Generated type graphs, and the merge as it is defined, with no hash in it."""

import struct

from hypothesis import strategies as st

from support import records as r

TYPE, ITEM = "type", "item"
# Each shape builds a record from indices, and names the stream of the record and of each index.
SHAPES = [
    (r.pointer, TYPE, [TYPE]),
    (r.modifier, TYPE, [TYPE]),
    (lambda of: r.modifier(of, padded=False), TYPE, [TYPE]),
    (r.arglist, TYPE, []),
    (r.arglist, TYPE, [TYPE] * 3),
    (r.procedure, TYPE, [TYPE, TYPE]),
    (lambda: r.vtshape(3, 0), TYPE, []),
    (lambda: r.vtshape(3, 0x50), TYPE, []),
    (lambda a, b: r.field_list(r.member("a", a), r.enumerator("e", -1), r.member("b", b, 70_000)), TYPE, [TYPE] * 2),
    (lambda fields, shape: r.structure("S", fields, shape=shape), TYPE, [TYPE, TYPE]),
    (lambda: r.string_id("x"), ITEM, []),
    (lambda of, scope: r.func_id("f", of, scope), ITEM, [TYPE, ITEM]),
    (lambda udt, file: r.udt_src_line(udt, file, 1), ITEM, [TYPE, ITEM]),
]


@st.composite
def graphs(draw):
    """One object's records, as (shape, indices). Few choices are open, so that records repeat."""
    nodes, known = [], {TYPE: [r.INT, r.FLOAT], ITEM: [0]}
    for shape in draw(st.lists(st.sampled_from(SHAPES), max_size=25)):
        nodes.append((shape, [draw(st.sampled_from(known[stream])) for stream in shape[2]]))
        known[shape[1]].append(r.FIRST + len(nodes) - 1)
    return nodes


def records_of(graph):
    return [shape[0](*indices) for shape, indices in graph]


def naive_merge(all_graphs):
    """Two records are one when their bytes are equal after remapping and padding; the first occurrence stays."""
    merged = {TYPE: {}, ITEM: {}}
    for graph in all_graphs:
        new_index = []
        for (build, stream, _), indices in graph:
            data = r.pad(build(*(index if index < r.FIRST else new_index[index - r.FIRST] for index in indices)))
            data = struct.pack("<H", len(data) - 2) + data[2:]
            new_index.append(merged[stream].setdefault(data, r.FIRST + len(merged[stream])))
    return list(merged[TYPE]), list(merged[ITEM])
