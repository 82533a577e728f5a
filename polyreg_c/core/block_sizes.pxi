# Cache blocking parameters. The register blocking is PANEL_WIDTH (layout.pxi) by
# MICROKERNEL_WIDTH (include/simd.h). A tile's row count sets the order of summation, so a change
# here can change the last bits of results.

# Cache budgets of a tile, in bytes.
cdef enum:
    L2_TILE_BYTES = 640_000  # kernels that use each value many times, or only once
    L1_TILE_BYTES = 40_000  # kernels that keep a few rows of terms in the first-level cache
    L1_STREAMING_TILE_BYTES = 32_000  # leaves cache for the output that the kernel writes
    SGD_TILE_BYTES = 20_000  # SGD keeps a second, transposed copy of the tile

# Rows of a tile. open_tile halves the maximum until the tile fits its budget or reaches the
# minimum that the kernel asks for.
cdef enum:
    MAX_TILE_ROWS = 256
    MIN_TILE_ROWS_FOR_REDUCTION = 128  # amortizes the sum across lanes that ends a dot product
    MIN_TILE_ROWS_FOR_COLUMN_OUTPUT = 128  # long runs for an output with contiguous columns
    MIN_TILE_ROWS_FOR_HORNER = 64  # amortizes the traversal of the term tree
    MIN_TILE_ROWS = 32
    SHORT_TILE_ROWS = 16  # for kernels that keep every term in the first-level cache
    MAX_TILE_ELEMENTS = 8_000_000  # overrides the minimum, to bound memory for very many terms

# Reading and writing the user's arrays.
cdef enum:
    PREFETCH_DISTANCE_ROWS = 32
    PREFETCH_DISTANCE_BYTES = 2048
    MAX_STREAM_GAP_BYTES = 16  # between rows, as when X is a table without its last columns
    HARDWARE_PREFETCH_STREAMS = 8  # more columns than this need software prefetching
    NONTEMPORAL_MIN_COLUMNS = 5  # outputs with this many columns,
    NONTEMPORAL_MIN_ELEMENTS = 4_000_001  # and this many elements, bypass the cache

# The moment kernel takes right terms in blocks that stay in the second-level cache.
cdef enum:
    HALF_PANEL_RIGHT_COUNT = 5  # with two left terms: ten sums, to hide the latency of the FMA
    MOMENT_BLOCK_MULTIPLE = 24  # a multiple of MICROKERNEL_WIDTH at every CPU level
    MOMENT_BLOCK_ELEMENTS = 76_800  # terms * tile rows in a block: 600 KiB

# Factorizations and dense matrices.
cdef enum:
    UPDATE_BLOCK_ROWS = 64  # of a symmetric update; a multiple of BIASED_RUN_LENGTH
    UPDATE_BLOCK_COLUMNS = 576  # that they update at a time; a multiple of every strip's width
    UPDATE_TASK_ROWS = 96  # rows that one thread's task updates
    QR_ROW_BLOCK_SIZE = 128
    TRANSPOSE_BLOCK_SIZE = 16
    KERNEL_BLOCK_VECTORS = 8  # vectors of kernel matrix columns that are held in registers
    ACCUMULATOR_COUNT = 4  # independent sums that hide the latency of a multiply-add
    HORNER_BLOCK_VECTORS = 8  # partial sums in registers: FMA latency times FMA units
