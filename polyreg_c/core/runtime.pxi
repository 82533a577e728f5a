# What every kernel needs from the runtime: C imports, scratch memory, signals and shape checks.

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport (
    INFINITY, NAN, ceil, fabs, frexp, ilogb, isfinite, ldexp, log, nextafter, pow, rint, sqrt
)
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
)
from libc.string cimport memcpy, memmove, memset

cdef extern from "Python.h" nogil:  # Cython's own declarations of these require the GIL
    enum: WAIT_LOCK
    void* PyThread_allocate_lock()
    int PyThread_acquire_lock(void* lock, int wait_flag)
    bint Py_IsInitialized()
    void* PyGILState_GetThisThreadState()

cdef object empty, zeros
from numpy import empty, zeros

cdef enum:
    CACHE_LINE_BYTES = 64
    CACHE_LINE_DOUBLES = 8
    # Scalar multiply-adds between two checks for signals: a few hundredths of a second.
    SIGNAL_CHECK_INTERVAL = 50_000_000


@cython.final
cdef class ScratchBuffer:
    """Uninitialized memory for `length` eight-byte values, aligned to a cache line."""

    cdef void* allocation
    cdef double* data

    def __cinit__(self, Py_ssize_t length):
        cdef uintptr_t alignment_mask = CACHE_LINE_BYTES - 1
        self.allocation = PyMem_Malloc(sizeof(double) * length + CACHE_LINE_BYTES)
        if self.allocation == NULL:
            raise MemoryError(f"cannot allocate {8 * length} bytes of scratch memory")
        self.data = <double*>((<uintptr_t>self.allocation + alignment_mask) & ~alignment_mask)

    def __dealloc__(self):
        PyMem_Free(self.allocation)


cdef inline ScratchBuffer allocate_scratch(Py_ssize_t length):
    return ScratchBuffer.__new__(ScratchBuffer, length)


cdef inline double* take_scratch(double** cursor, Py_ssize_t length) noexcept nogil:
    """Return the next `length` elements of a buffer, and advance `cursor` past them."""
    cursor[0] += length
    return cursor[0] - length


cdef double* get_array_data(array) except NULL:
    """Return the address of a new C-ordered array, at a fraction of the cost of a memoryview."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    PyBuffer_Release(&view)
    return <double*>view.buf


cdef void block_if_finalized() noexcept nogil:
    """Block forever if the interpreter has shut down. Call this before every `with gil`.

    A daemon thread can still be in a kernel while the process exits, and `with gil` would crash it.
    """
    if Py_IsInitialized() or PyGILState_GetThisThreadState() != NULL:
        return
    cdef void* lock = PyThread_allocate_lock()
    while True:
        PyThread_acquire_lock(lock, WAIT_LOCK)


cdef int check_signals_periodically(double* operation_count, double increment) except -1 nogil:
    """Add `increment` to a count of multiply-adds, and let Python handle Ctrl-C at intervals."""
    operation_count[0] += increment
    if operation_count[0] > <double>SIGNAL_CHECK_INTERVAL:
        operation_count[0] = 0
        block_if_finalized()
        with gil:
            PyErr_CheckSignals()
    return 0


# Kernels work through pointers, so each checks the shapes of its arguments first. The strings are
# constants, and a message is formatted only on failure.

cdef int check_argument(bint is_valid, str kernel, str requirement) except -1:
    """Raise ValueError with the text of `requirement` unless `is_valid`."""
    if not is_valid:
        raise ValueError(f"{kernel}: {requirement}")
    return 0


cdef int check_equal(str kernel, str name, Py_ssize_t actual, Py_ssize_t expected) except -1:
    """Raise ValueError unless the size called `name` equals `expected`."""
    if actual != expected:
        raise ValueError(f"{kernel}: {name}={actual} must equal {expected}")
    return 0


cdef int check_at_least(str kernel, str name, Py_ssize_t actual, Py_ssize_t minimum) except -1:
    """Raise ValueError if the size called `name` is below `minimum`."""
    if actual < minimum:
        raise ValueError(f"{kernel}: {name}={actual} must be at least {minimum}")
    return 0


cdef int check_in_range(
    str kernel, str name, Py_ssize_t actual, Py_ssize_t minimum, Py_ssize_t maximum
) except -1:
    """Raise ValueError unless minimum <= actual <= maximum."""
    if not minimum <= actual <= maximum:
        raise ValueError(f"{kernel}: {name}={actual} must be between {minimum} and {maximum}")
    return 0
