"""CPU detection, built without vector flags so that it runs anywhere."""

cdef extern from "cpu_features.h":
    int detect_cpu_level()


def get_supported_levels():
    """Return the names of the kernel builds that this CPU can run, slowest first."""
    return ("baseline", "avx2", "avx512")[:detect_cpu_level() + 1]
