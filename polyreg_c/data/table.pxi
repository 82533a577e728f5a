# The rows of a job: several of the user's arrays side by side, without a copy.


@cython.final
cdef class Table:
    """Inputs, targets and weights, as 1-D or 2-D arrays with equally many rows.

    With an `index`, the table consists of those rows in that order. The caller must make sure
    that its values are in range. `low_parts` is a table of the same inputs, targets and index,
    for dates and integers that float64 cannot hold: each value is the sum of its two parts.
    """

    cdef readonly Py_ssize_t row_count, input_count, target_count
    cdef Py_ssize_t column_count  # inputs and targets; the weights are one more column
    cdef Py_ssize_t array_count
    cdef bint is_weighted
    cdef StridedArray* arrays
    cdef const Py_ssize_t* index
    cdef Table low_parts  # None for ordinary numbers
    cdef object references  # keeps the arrays and the index alive

    def __cinit__(self, list inputs, list targets, weights=None, index=None, Table low_parts=None):
        cdef list arrays = inputs + targets
        cdef const Py_ssize_t[::1] index_view
        cdef StridedArray array
        cdef Py_ssize_t i
        self.is_weighted = weights is not None
        if self.is_weighted:
            arrays.append(weights)
        self.array_count = len(arrays)
        self.references = (arrays, index)
        check_at_least("Table", "the number of arrays", self.array_count, 1)
        self.arrays = <StridedArray*>PyMem_Malloc(self.array_count * sizeof(StridedArray))
        if self.arrays == NULL:
            raise MemoryError(f"Table: cannot allocate the layouts of {self.array_count} arrays")
        for i in range(self.array_count):
            array = describe_array("Table", arrays[i], 0)
            self.arrays[i] = array
            check_equal("Table", "array.shape[0]", array.row_count, self.arrays[0].row_count)
            if i < len(inputs):
                self.input_count += array.column_count
            elif i < self.array_count - self.is_weighted:
                self.target_count += array.column_count
            else:
                check_equal("Table", "weights.shape[1]", array.column_count, 1)
        self.column_count = self.input_count + self.target_count
        self.row_count = self.arrays[0].row_count
        if index is not None:
            index_view = index
            self.row_count = index_view.shape[0]
            self.index = &index_view[0] if self.row_count else NULL
        if low_parts is not None:
            check_equal("Table", "low_parts.row_count", low_parts.row_count, self.row_count)
            check_equal("Table", "low_parts' columns", low_parts.column_count, self.column_count)
            check_equal("Table", "low_parts' weight columns", low_parts.is_weighted, 0)
            self.low_parts = low_parts

    def __dealloc__(self):
        PyMem_Free(self.arrays)

    cdef void read_rows(
        self, Py_ssize_t start, Py_ssize_t row_count, double* out, Py_ssize_t out_stride,
        bint prefetch_next,
    ) noexcept nogil:
        """Copy rows into a tile. The last vector of a column is padded with copies of a row.

        `prefetch_next` says that as many rows after them will be read next.
        """
        cdef Py_ssize_t i
        cdef StridedArray array
        for i in range(self.array_count):
            array = self.arrays[i]
            if self.index == NULL and array.row_stride == array.item_size:
                read_contiguous_columns(array, start, row_count, out, out_stride, prefetch_next)
            else:
                read_strided_rows(
                    array, self.index, start, row_count, self.row_count, out, out_stride
                )
            out += array.column_count * out_stride

    cdef inline double read_value(
        self, const StridedArray* array, Py_ssize_t row, Py_ssize_t column
    ) noexcept nogil:
        """Return one value from one of the table's arrays."""
        cdef const char* address = get_row_address(array, self.index, row)
        return read_element(array, address + column * array.column_stride)
