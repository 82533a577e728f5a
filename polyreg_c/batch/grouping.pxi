# Grouping of rows by label in linear time: hash factorization, and then a counting sort.

from libc.string cimport memcmp

cdef enum:
    MIN_HASH_SLOT_COUNT = 1024
    EMPTY_HASH_SLOT = -1
    GROUPING_BLOCK_ROWS = 256  # rows whose slots are prefetched together
    GROUPING_COST_PER_ROW = 20  # in multiply-adds, for check_signals_periodically
    SCATTER_PREFETCH_DISTANCE = 16
    SORT_SIGNAL_CHECK_ROWS = 65_536

cdef struct HashSlot:
    uint64_t hash
    Py_ssize_t code


cdef inline uint64_t mix_hash(uint64_t bits) noexcept nogil:
    """The finalizer of SplitMix64, which is a bijection of 64-bit words."""
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
    return bits ^ bits >> 31


@cython.final
cdef class LabelTable:
    """An open-addressing hash table with linear probing, at most half full."""

    cdef ScratchBuffer buffer, first_row_buffer
    cdef HashSlot* slots
    cdef Py_ssize_t* first_rows  # the first row with each code
    cdef Py_ssize_t slot_count, code_count

    cdef int reserve(self, Py_ssize_t extra_count) except -1:
        """Grow the table so that it can take `extra_count` more labels."""
        cdef Py_ssize_t slot_count = max(self.slot_count, <Py_ssize_t>MIN_HASH_SLOT_COUNT)
        while slot_count < 2 * (self.code_count + extra_count):
            slot_count *= 2
        cdef ScratchBuffer buffer = allocate_scratch(slot_count * sizeof(HashSlot) // 8)
        cdef ScratchBuffer first_row_buffer = allocate_scratch(slot_count // 2)
        cdef HashSlot* slots = <HashSlot*>buffer.data
        cdef Py_ssize_t old, new
        with nogil:
            for new in range(slot_count):
                slots[new].code = EMPTY_HASH_SLOT
            for old in range(self.slot_count):
                if self.slots[old].code != EMPTY_HASH_SLOT:
                    new = self.slots[old].hash & (slot_count - 1)
                    while slots[new].code != EMPTY_HASH_SLOT:
                        new = (new + 1) & (slot_count - 1)
                    slots[new] = self.slots[old]
            if self.code_count:
                memcpy(first_row_buffer.data, self.first_rows, self.code_count * sizeof(Py_ssize_t))
        self.buffer = buffer
        self.first_row_buffer = first_row_buffer
        self.slots = slots
        self.first_rows = <Py_ssize_t*>first_row_buffer.data
        self.slot_count = slot_count
        return 0

    cdef inline Py_ssize_t find_or_insert(
        self, const uint64_t* words, Py_ssize_t width, Py_ssize_t row, uint64_t label_hash
    ) noexcept nogil:
        """Return the code of the label in `row`, which is the next free one if it is new."""
        cdef Py_ssize_t index = label_hash & (self.slot_count - 1)
        cdef HashSlot* slot = self.slots + index
        cdef const uint64_t* label = words + row * width
        while slot.code != EMPTY_HASH_SLOT:
            if slot.hash == label_hash and (
                width == 1  # equal hashes of one word are equal words
                or memcmp(label, words + self.first_rows[slot.code] * width, 8 * width) == 0
            ):
                return slot.code
            index = (index + 1) & (self.slot_count - 1)
            slot = self.slots + index
        slot.hash = label_hash
        slot.code = self.code_count
        self.first_rows[self.code_count] = row
        self.code_count += 1
        return slot.code


cdef object copy_indices(const Py_ssize_t* indices, Py_ssize_t count):
    """Return a new array of `count` indices."""
    result = empty(count, "intp")
    if count:
        memcpy(get_array_data(result), indices, count * sizeof(Py_ssize_t))
    return result


def factorize_labels(const uint64_t[:, ::1] labels, Py_ssize_t[::1] codes):
    """Number the distinct rows of `labels` in order of appearance, and fill `codes` with that.

    Return the index of the first row with each code.
    """
    cdef Py_ssize_t row_count = labels.shape[0]
    cdef Py_ssize_t width = labels.shape[1]
    check_equal("factorize_labels", "codes.shape[0]", codes.shape[0], row_count)
    check_at_least("factorize_labels", "labels.shape[1]", width, 1)
    cdef LabelTable table = LabelTable()
    cdef uint64_t hashes[GROUPING_BLOCK_ROWS]
    cdef uint64_t label_hash
    cdef Py_ssize_t start = 0
    cdef Py_ssize_t block_size, i, word
    cdef double operation_count = 0
    with nogil:
        while start < row_count:
            block_size = min(<Py_ssize_t>GROUPING_BLOCK_ROWS, row_count - start)
            if 2 * (table.code_count + block_size) > table.slot_count:
                block_if_finalized()
                with gil:
                    table.reserve(block_size)
            for i in range(block_size):
                label_hash = 0
                for word in range(width):
                    label_hash = mix_hash(label_hash ^ labels[start + i, word])
                hashes[i] = label_hash
                prefetch(table.slots + (label_hash & (table.slot_count - 1)))
            for i in range(block_size):
                codes[start + i] = table.find_or_insert(&labels[0, 0], width, start + i, hashes[i])
            check_signals_periodically(&operation_count, GROUPING_COST_PER_ROW * block_size * width)
            start += block_size
    return copy_indices(table.first_rows, table.code_count)


cdef inline bint are_words_different(
    const uint8_t* first, const uint8_t* second, int word_count
) noexcept nogil:
    """Compare unaligned words of 8 bytes, without a branch."""
    cdef uint64_t difference = 0
    cdef uint64_t first_word, second_word
    cdef int word
    for word in range(word_count):
        memcpy(&first_word, first + 8 * word, 8)
        memcpy(&second_word, second + 8 * word, 8)
        difference |= first_word ^ second_word
    return difference != 0


cdef inline Py_ssize_t find_mismatch(
    const uint8_t* first, const uint8_t* second, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Return the first index from `start` at which two arrays of bytes differ, or `stop`."""
    while start + CACHE_LINE_BYTES <= stop:
        prefetch(first + start + PREFETCH_DISTANCE_BYTES)
        if are_words_different(first + start, second + start, CACHE_LINE_BYTES // 8):
            break
        start += CACHE_LINE_BYTES
    while start + 8 <= stop and not are_words_different(first + start, second + start, 1):
        start += 8
    while start < stop and first[start] == second[start]:
        start += 1
    return start


def find_run_starts(const uint8_t[:, ::1] labels):
    """Return the index of each row of `labels` that differs from the row before it."""
    cdef Py_ssize_t width = labels.shape[1]
    check_at_least("find_run_starts", "labels.shape[0]", labels.shape[0], 1)
    check_at_least("find_run_starts", "labels.shape[1]", width, 1)
    cdef ScratchBuffer buffer = allocate_scratch(labels.shape[0])
    cdef Py_ssize_t* run_starts = <Py_ssize_t*>buffer.data
    cdef const uint8_t* data = &labels[0, 0]
    cdef Py_ssize_t byte_count = (labels.shape[0] - 1) * width
    cdef Py_ssize_t run_count = 0
    cdef Py_ssize_t row = 0
    with nogil:
        while True:
            row = find_mismatch(data, data + width, row * width, byte_count) // width + 1
            if row == labels.shape[0]:
                break
            run_starts[run_count] = row
            run_count += 1
    return copy_indices(run_starts, run_count)


def sort_rows_by_code(const Py_ssize_t[::1] codes, Py_ssize_t code_count):
    """Return the row indices in stable order of `codes`, and code_count + 1 boundaries in it."""
    cdef Py_ssize_t row_count = codes.shape[0]
    check_at_least("sort_rows_by_code", "code_count", code_count, 0)
    order_array = empty(row_count, "intp")
    boundary_array = zeros(code_count + 2, "intp")
    cdef Py_ssize_t[::1] order = order_array
    cdef Py_ssize_t[::1] boundaries = boundary_array
    # cursors[code] moves from the start of that code's rows to their end, the next boundary.
    cdef Py_ssize_t* cursors = &boundaries[1]
    cdef Py_ssize_t row, code
    cdef double operation_count = 0
    cdef double signal_check_cost = GROUPING_COST_PER_ROW * SORT_SIGNAL_CHECK_ROWS
    cdef bint are_in_range = True
    with nogil:
        for row in range(row_count):
            code = codes[row]
            if not 0 <= code < code_count:
                are_in_range = False
                break
            cursors[code + 1] += 1
            if row % SORT_SIGNAL_CHECK_ROWS == 0:
                check_signals_periodically(&operation_count, signal_check_cost)
    check_argument(are_in_range, "sort_rows_by_code", "each code must be in range(code_count)")
    with nogil:
        for code in range(1, code_count):
            cursors[code] += cursors[code - 1]
        for row in range(row_count):
            code = codes[min(row + SCATTER_PREFETCH_DISTANCE, row_count - 1)]
            prefetch(&order[0] + cursors[code])
            code = codes[row]
            order[cursors[code]] = row
            cursors[code] += 1
            if row % SORT_SIGNAL_CHECK_ROWS == 0:
                check_signals_periodically(&operation_count, signal_check_cost)
    return order_array, boundary_array[:code_count + 1]
