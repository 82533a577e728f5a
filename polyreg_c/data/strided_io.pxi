# Reading and writing the user's arrays in place, whatever their dtype, order and strides.
#
# Rows move between an array and a tile, in which each column is one contiguous run of doubles.

cdef struct StridedArray:
    char* data
    Py_ssize_t row_count
    Py_ssize_t column_count
    Py_ssize_t row_stride  # in bytes
    Py_ssize_t column_stride
    int item_size
    char kind  # NumPy's dtype.kind: f, i, u or b
    bint is_byte_swapped

cdef union Element:
    char raw[8]
    int8_t int8
    int16_t int16
    int32_t int32
    int64_t int64
    uint8_t uint8
    uint16_t uint16
    uint32_t uint32
    uint64_t uint64
    float float32
    double float64


cdef StridedArray describe_array(str kernel, array, int buffer_flags) except *:
    """Return the layout of a 1-D or 2-D array, which the caller must keep alive."""
    cdef Py_buffer view
    cdef StridedArray result
    memset(&result, 0, sizeof(result))
    dtype = array.dtype
    result.kind = ord(dtype.kind)
    result.is_byte_swapped = not dtype.isnative
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES | buffer_flags)
    cdef int dimension_count = view.ndim
    if 1 <= dimension_count <= 2:
        result.data = <char*>view.buf
        result.item_size = view.itemsize
        result.row_count = view.shape[0]
        result.row_stride = view.strides[0]
        result.column_count = 1 if dimension_count == 1 else view.shape[1]
        result.column_stride = 0 if dimension_count == 1 else view.strides[1]
    PyBuffer_Release(&view)
    check_in_range(kernel, "array.ndim", dimension_count, 1, 2)
    cdef bint is_real = result.kind in b"iub" or (result.kind == c"f" and result.item_size >= 4)
    if not is_real or result.item_size > 8:
        raise ValueError(f"{kernel}: dtype={dtype} must be bool, an integer, float32 or float64")
    return result


cdef StridedArray describe_output(str kernel, out, Py_ssize_t row_count) except *:
    """Return the layout of an array that write_tile can fill."""
    cdef StridedArray result = describe_array(kernel, out, PyBUF_WRITABLE)
    check_equal(kernel, "out.shape[0]", result.row_count, row_count)
    check_argument(
        result.kind == c"f" and not result.is_byte_swapped,
        kernel,
        "out must be float32 or float64 in native byte order",
    )
    check_argument(
        result.row_stride == result.item_size
        or result.column_stride == result.item_size
        or result.column_count == 1
        or row_count == 1,
        kernel,
        "out must be contiguous along one axis",
    )
    return result


cdef inline double read_element_of_size(
    const StridedArray* array, const char* address, int size
) noexcept nogil:
    """Convert one element to float64. `size` is a constant at each call."""
    cdef Element element
    cdef int i
    if array.is_byte_swapped:
        for i in range(size):
            element.raw[i] = address[size - 1 - i]
    else:
        memcpy(&element, address, size)
    if array.kind == c"f":
        return element.float64 if size == 8 else element.float32
    if array.kind == c"i":
        if size == 8:
            return element.int64
        return element.int32 if size == 4 else element.int16 if size == 2 else element.int8
    if size == 8:
        return element.uint64
    return element.uint32 if size == 4 else element.uint16 if size == 2 else element.uint8


cdef inline double read_element(const StridedArray* array, const char* address) noexcept nogil:
    """Convert the element at `address` to float64."""
    if array.item_size == 8:
        return read_element_of_size(array, address, 8)
    if array.item_size == 4:
        return read_element_of_size(array, address, 4)
    if array.item_size == 2:
        return read_element_of_size(array, address, 2)
    return read_element_of_size(array, address, 1)


cdef inline Py_ssize_t count_cache_lines(Py_ssize_t byte_count) noexcept nogil:
    return (byte_count + CACHE_LINE_BYTES - 1) // CACHE_LINE_BYTES


cdef inline void read_integers_of_kind(
    StridedArray array, const char* source, Py_ssize_t count, double* out, char kind
) noexcept nogil:
    """With the type as a constant in each loop, the compiler vectorizes the conversions."""
    cdef Py_ssize_t i
    array.kind = kind
    array.is_byte_swapped = False
    if array.item_size == 8:
        for i in range(count):
            out[i] = read_element_of_size(&array, source + 8 * i, 8)
    elif array.item_size == 4:
        for i in range(count):
            out[i] = read_element_of_size(&array, source + 4 * i, 4)
    elif array.item_size == 2:
        for i in range(count):
            out[i] = read_element_of_size(&array, source + 2 * i, 2)
    else:
        for i in range(count):
            out[i] = read_element_of_size(&array, source + i, 1)


cdef void read_native_integers(
    StridedArray array, const char* source, Py_ssize_t count, double* out
) noexcept nogil:
    """Convert `count` contiguous integers or bools in native byte order."""
    if array.kind == c"i":
        read_integers_of_kind(array, source, count, out, c"i")
    else:
        read_integers_of_kind(array, source, count, out, c"u")


cdef inline void copy_vectors(
    double* out, const double* source, Py_ssize_t length, bint prefetch_next
) noexcept nogil:
    """Copy whole vectors that cover `length` values, and optionally prefetch as many more."""
    cdef Py_ssize_t i = 0
    cdef Py_ssize_t vector
    while i + CACHE_LINE_DOUBLES <= length:
        if prefetch_next:
            prefetch(source + length + i)
        for vector in range(CACHE_LINE_DOUBLES // LANE_COUNT):
            simd_store(out + i + vector * LANE_COUNT, simd_load(source + i + vector * LANE_COUNT))
        i += CACHE_LINE_DOUBLES
    while i < length:
        simd_store(out + i, simd_load_partial(source + i, length - i))
        i += LANE_COUNT


cdef void read_contiguous_columns(
    StridedArray array, Py_ssize_t start, Py_ssize_t row_count, double* out, Py_ssize_t out_stride,
    bint prefetch_next,
) noexcept nogil:
    """Copy rows of an array with contiguous columns into a tile. Optionally prefetch the next.

    The last vector of each column is padded with copies of its first value.
    """
    cdef bint is_native_float = array.kind == c"f" and not array.is_byte_swapped
    cdef Py_ssize_t column, i
    cdef const char* source
    for column in range(array.column_count):
        source = array.data + column * array.column_stride + start * array.item_size
        if is_native_float and array.item_size == 8:
            copy_vectors(out, <const double*>source, row_count, prefetch_next)
        elif is_native_float:
            for i in range(row_count):
                out[i] = read_float(source + 4 * i)
        elif not array.is_byte_swapped:
            read_native_integers(array, source, row_count, out)
        else:
            for i in range(row_count):
                out[i] = read_element(&array, source + i * array.item_size)
        for i in range(row_count, count_vectors(row_count) * LANE_COUNT):
            out[i] = out[0]
        if prefetch_next and array.column_count > HARDWARE_PREFETCH_STREAMS and array.item_size < 8:
            for i in range(count_cache_lines(row_count * array.item_size)):
                prefetch(source + row_count * array.item_size + CACHE_LINE_BYTES * i)
        out += out_stride


cdef inline const char* get_row_address(
    const StridedArray* array, const Py_ssize_t* index, Py_ssize_t row
) noexcept nogil:
    return array.data + (row if index == NULL else index[row]) * array.row_stride


cdef inline void prefetch_row(const StridedArray* array, const char* address) noexcept nogil:
    """Prefetch every cache line of a contiguous row."""
    cdef Py_ssize_t byte_count = array.column_count * array.item_size
    cdef Py_ssize_t line
    for line in range(count_cache_lines(byte_count)):
        prefetch(address + CACHE_LINE_BYTES * line)
    prefetch(address + byte_count - 1)


cdef void read_strided_rows(
    StridedArray array, const Py_ssize_t* index, Py_ssize_t start, Py_ssize_t row_count,
    Py_ssize_t total_row_count, double* out, Py_ssize_t out_stride,
) noexcept nogil:
    """Copy rows of any array into a tile, LANE_COUNT rows at a time.

    `index` selects the rows, or is NULL; prefetching stops at `total_row_count`. The last vector
    is padded with copies of the last row.
    """
    cdef const char* rows[MAX_LANE_COUNT]
    cdef vec block[MAX_LANE_COUNT]
    cdef Py_ssize_t vector, lane, row, column, transposed_count, offset
    cdef bint has_contiguous_rows = (
        array.column_stride == array.item_size or array.column_count == 1
    )
    cdef bint is_native_float = array.kind == c"f" and not array.is_byte_swapped
    cdef bint can_transpose = is_native_float and has_contiguous_rows and array.item_size == 8
    # Consecutive rows with at most a small gap form one stream, which is prefetched as such.
    cdef Py_ssize_t row_size = array.column_count * array.item_size
    cdef bint is_stream = index == NULL and 0 < array.row_stride <= row_size + MAX_STREAM_GAP_BYTES
    cdef Py_ssize_t line_count = count_cache_lines(LANE_COUNT * array.row_stride)
    cdef Py_ssize_t line
    for vector in range(count_vectors(row_count)):
        if is_stream and (vector + 1) * LANE_COUNT <= row_count:
            for lane in range(LANE_COUNT):
                rows[lane] = array.data + (start + vector * LANE_COUNT + lane) * array.row_stride
            for line in range(line_count):
                prefetch(rows[0] + PREFETCH_DISTANCE_BYTES + CACHE_LINE_BYTES * line)
        else:
            for lane in range(LANE_COUNT):
                row = start + min(vector * LANE_COUNT + lane, row_count - 1)
                rows[lane] = get_row_address(&array, index, row)
                if has_contiguous_rows:
                    row = min(row + PREFETCH_DISTANCE_ROWS, total_row_count - 1)
                    prefetch_row(&array, get_row_address(&array, index, row))
        transposed_count = 0
        while can_transpose and transposed_count + LANE_COUNT <= array.column_count:
            for lane in range(LANE_COUNT):
                block[lane] = simd_load(rows[lane] + 8 * transposed_count)
            simd_transpose(block)
            for lane in range(LANE_COUNT):
                simd_store(out + (transposed_count + lane) * out_stride, block[lane])
            transposed_count += LANE_COUNT
        for column in range(transposed_count, array.column_count):
            offset = column * array.column_stride
            if is_native_float and array.item_size == 8:
                simd_store(out + column * out_stride, simd_gather_double(rows, offset))
            elif is_native_float:
                simd_store(out + column * out_stride, simd_gather_float(rows, offset))
            else:
                for lane in range(LANE_COUNT):
                    out[column * out_stride + lane] = read_element(&array, rows[lane] + offset)
        out += LANE_COUNT


cdef inline void write_vector(
    const StridedArray* array, char* address, vec values, Py_ssize_t count
) noexcept nogil:
    """Store min(count, LANE_COUNT) values in the array's float type."""
    cdef double lanes[MAX_LANE_COUNT]
    cdef Py_ssize_t lane
    if array.item_size == 8:
        simd_store_partial(<double*>address, values, count)
        return
    simd_store(lanes, values)
    if count >= LANE_COUNT:  # the constant bound lets the compiler vectorize the conversion
        for lane in range(LANE_COUNT):
            (<float*>address)[lane] = <float>lanes[lane]
    else:
        for lane in range(count):
            (<float*>address)[lane] = <float>lanes[lane]


cdef inline void copy_nontemporal(
    double* out, const double* values, Py_ssize_t length
) noexcept nogil:
    """Copy values, with non-temporal stores for whole cache lines, which saves reading them."""
    cdef Py_ssize_t aligned_start = min(
        <Py_ssize_t>(-<uintptr_t>out % CACHE_LINE_BYTES // 8), length
    )
    cdef Py_ssize_t aligned_stop = (
        aligned_start + (length - aligned_start) // CACHE_LINE_DOUBLES * CACHE_LINE_DOUBLES
    )
    cdef Py_ssize_t vector, i
    for i in range(aligned_start):
        out[i] = values[i]
    for vector in range((aligned_stop - aligned_start) // LANE_COUNT):
        i = aligned_start + vector * LANE_COUNT
        simd_store_nontemporal(out + i, simd_load(values + i))
    for i in range(aligned_stop, length):
        out[i] = values[i]


cdef inline void write_contiguous_columns(
    const StridedArray* array, Py_ssize_t start, Py_ssize_t row_count, const double* tile,
    Py_ssize_t tile_stride,
) noexcept nogil:
    """Copy a tile into an array with contiguous columns."""
    cdef bint bypass_cache = (
        array.item_size == 8
        and array.column_count >= NONTEMPORAL_MIN_COLUMNS
        and array.row_count * array.column_count >= NONTEMPORAL_MIN_ELEMENTS
    )
    cdef Py_ssize_t column, vector, i
    cdef const double* source
    cdef char* address
    for column in range(array.column_count):
        source = tile + column * tile_stride
        address = array.data + column * array.column_stride + start * array.item_size
        if bypass_cache:
            copy_nontemporal(<double*>address, source, row_count)
            continue
        for vector in range(count_vectors(row_count)):
            i = vector * LANE_COUNT
            write_vector(array, address + i * array.item_size, simd_load(source + i), row_count - i)
    simd_store_fence()


cdef inline void write_contiguous_rows(
    const StridedArray* array, Py_ssize_t start, Py_ssize_t row_count, const double* tile,
    Py_ssize_t tile_stride,
) noexcept nogil:
    """Copy a tile into an array with contiguous rows, transposing square blocks."""
    cdef vec block[MAX_LANE_COUNT]
    cdef Py_ssize_t row_vector, column_vector, row, column, lane, source_column
    cdef char* address
    for row_vector in range(count_vectors(row_count)):
        row = row_vector * LANE_COUNT
        for column_vector in range(count_vectors(array.column_count)):
            column = column_vector * LANE_COUNT
            for lane in range(LANE_COUNT):
                source_column = min(column + lane, array.column_count - 1)
                block[lane] = simd_load(tile + source_column * tile_stride + row)
            simd_transpose(block)
            address = array.data + (start + row) * array.row_stride + column * array.item_size
            for lane in range(LANE_COUNT):
                if row + lane < row_count:
                    write_vector(
                        array, address + lane * array.row_stride, block[lane],
                        array.column_count - column,
                    )


cdef void write_tile(
    StridedArray array, Py_ssize_t start, Py_ssize_t row_count, const double* tile,
    Py_ssize_t tile_stride,
) noexcept nogil:
    """Copy a tile into rows start..start + row_count of an array from describe_output."""
    if array.row_stride == array.item_size:
        write_contiguous_columns(&array, start, row_count, tile, tile_stride)
    else:
        write_contiguous_rows(&array, start, row_count, tile, tile_stride)
