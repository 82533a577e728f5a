# Prefetching of the next tile's data in small steps, so that loading overlaps with the arithmetic.

cdef enum:
    PREFETCH_BLOCK_LINES = 4
    PREFETCH_BLOCK_BYTES = PREFETCH_BLOCK_LINES * CACHE_LINE_BYTES
    MAX_PREFETCH_BLOCK_COUNT = 4096  # 1 MiB
    PREFETCH_STEPS_PER_LANE_GROUP = 4  # LaneSolver takes them between its passes
    PREFETCH_FRACTION_BITS = 8


@cython.final
cdef class Prefetcher:
    """A queue of blocks of memory. If they would not fit in the cache, it prefetches none.

    Each run of memory is prefetched to its end before the next one begins. That is faster than
    taking a line from every run in turn, above all if their distance is a power of two.
    """

    cdef const char* blocks[MAX_PREFETCH_BLOCK_COUNT]
    cdef Py_ssize_t block_count
    # The number of blocks that are due, and its growth in a step, both in fixed point.
    cdef Py_ssize_t progress, step_length

    cdef inline void clear(self) noexcept nogil:
        self.block_count = 0

    cdef inline void add_run(self, const char* address, Py_ssize_t byte_count) noexcept nogil:
        """Append consecutive bytes, which need not be valid memory."""
        cdef Py_ssize_t first_block = self.block_count
        cdef Py_ssize_t count = max((byte_count - 1) // PREFETCH_BLOCK_BYTES + 1, 0)
        cdef Py_ssize_t i
        self.block_count += count
        for i in range(count if self.block_count <= MAX_PREFETCH_BLOCK_COUNT else 0):
            self.blocks[first_block + i] = address + i * PREFETCH_BLOCK_BYTES

    cdef inline bint schedule(self, Py_ssize_t lane_group_count) noexcept nogil:
        """Spread the blocks over the steps of the lane groups. Return whether there are any."""
        cdef Py_ssize_t step_count = PREFETCH_STEPS_PER_LANE_GROUP * lane_group_count
        if self.block_count > MAX_PREFETCH_BLOCK_COUNT:
            self.clear()
        self.progress = 0
        self.step_length = (self.block_count << PREFETCH_FRACTION_BITS) // step_count + 1
        return self.block_count > 0

    cdef inline void prefetch_next_blocks(self) noexcept nogil:
        """Take one step: prefetch the blocks that are due."""
        cdef Py_ssize_t start = self.progress >> PREFETCH_FRACTION_BITS
        cdef Py_ssize_t i
        cdef int line
        self.progress += self.step_length
        for i in range(start, min(self.progress >> PREFETCH_FRACTION_BITS, self.block_count)):
            for line in range(PREFETCH_BLOCK_LINES):
                prefetch_to_second_level(self.blocks[i] + line * CACHE_LINE_BYTES)
