"""Lays out the heap so that a call writes few pages, and need not grow the memory."""

import io

# A call that needs more than this grows the memory, and the next one then pays for a new instance.
_SPARE_BYTES = 4 << 20
_LARGEST_HOLE = 32 << 10
# Two fillers that are no further apart than this lie in one hole.
_NEIGHBOURS = 128

_fillers: tuple[object, ...] = ()


def fill_holes() -> None:
    """Importing leaves small holes all over the heap. The allocator uses those first, and each costs a call a page."""
    global _fillers
    last = start = 0
    while last - start < _LARGEST_HOLE:
        _fillers = (_fillers,)
        if not 0 < id(_fillers) - last <= _NEIGHBOURS:
            start = id(_fillers)
        last = id(_fillers)


def reserve() -> None:
    # This allocates its buffer without writing to it, and the allocator never gives memory back.
    io.BufferedReader(io.BytesIO(), _SPARE_BYTES)
