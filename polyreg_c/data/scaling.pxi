# The transform of the scalers: an affine map of each column.


def apply_affine_map(
    Table table, const double[:, ::1] affine_map, out, Py_ssize_t start, Py_ssize_t stop
):
    """Write (x - source_offset) / source_scale * target_scale + target_offset to `out`.

    Return False if some x is not finite.
    """
    cdef str kernel = "apply_affine_map"
    cdef StridedArray output = describe_output(kernel, out, table.row_count)
    check_equal(kernel, "affine_map.shape[0]", affine_map.shape[0], AFFINE_ROW_COUNT)
    check_equal(kernel, "affine_map.shape[1]", affine_map.shape[1], table.column_count)
    check_equal(kernel, "out.shape[1]", output.column_count, table.column_count)
    cdef Tile tile = open_tile(
        kernel, table, start, stop, workspace_rows=0, use_double_double=False,
        min_rows=MIN_TILE_ROWS, cache_bytes=L1_STREAMING_TILE_BYTES,
    )
    cdef Py_ssize_t column, vector
    cdef vec source_offset, source_scale, target_scale, target_offset, value
    cdef vec nonfinite_accumulator = simd_zero()
    cdef double* values
    cdef const double* low_parts = NULL
    with nogil:
        while tile.load_next_rows():
            for column in range(table.column_count):
                values = get_row(tile.values, column).high
                if tile.low_parts.high != NULL:
                    low_parts = get_row(tile.low_parts, column).high
                source_offset = simd_broadcast(affine_map[AFFINE_SOURCE_OFFSET, column])
                source_scale = simd_broadcast(affine_map[AFFINE_SOURCE_SCALE, column])
                target_scale = simd_broadcast(affine_map[AFFINE_TARGET_SCALE, column])
                target_offset = simd_broadcast(affine_map[AFFINE_TARGET_OFFSET, column])
                for vector in range(count_vectors(tile.padded_row_count)):
                    value = simd_load(values + vector * LANE_COUNT)
                    nonfinite_accumulator = accumulate_nonfinite(nonfinite_accumulator, value)
                    value = value - source_offset
                    if low_parts != NULL:
                        value = value + simd_load(low_parts + vector * LANE_COUNT)
                    value = value / source_scale * target_scale + target_offset
                    simd_store(values + vector * LANE_COUNT, value)
            write_tile(output, tile.start, tile.row_count, tile.values.high, tile.values.stride)
        tile.record_nonfinite(nonfinite_accumulator)
    return tile.is_finite
