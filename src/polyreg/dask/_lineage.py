"""Which Dask collections have their rows in the same order.

Dask optimizes each data frame separately, so two columns of one frame are computed by separate
tasks unless they are part of one expression. That matters wherever the order of rows is undefined:
a merge, sort, `set_index` or `shuffle` delivers them in the order in which its tasks finish, and a
function given to `map_partitions` may be random. Frames with a common source are therefore packed
into one expression, whose partitions hold a block of each.
"""

from collections.abc import Iterator
from typing import Any

import dask
from dask.core import get_dependencies

# The prefixes of the task keys of Dask's data-frame operations that reorder rows.
SHUFFLE_KEY_PREFIXES = (
    "diskshuffle-",
    "taskshuffle-",
    "simpleshuffle-",
    "p2pshuffle-",
    "hashjoinp2p-",
    "broadcastjoin-",
)


class PackedBlocks:
    """One partition of several frames. Dask does not look inside it, as it would in a tuple."""

    def __init__(self, *blocks: Any) -> None:
        self.blocks = blocks


def is_dask_frame(values: Any) -> bool:
    """Return whether `values` is a Dask data frame or series."""
    return dask.is_dask_collection(values) and hasattr(values, "map_partitions")


def check_row_order(arguments: dict[str, Any]) -> None:
    """Raise ValueError unless the rows of every argument come from the same shuffles as `X`."""
    input_shuffles = _find_shuffles(arguments["X"])
    for name, values in arguments.items():
        if name != "X" and _find_shuffles(values) != input_shuffles:
            raise ValueError(
                f"the rows of X and {name} cannot be matched: they do not come from one merge, "
                "sort, set_index or shuffle, after which Dask does not define the order of rows. "
                "Pass them as columns of one Dask data frame, or call persist() on that frame "
                "before converting its columns to arrays"
            )


def have_common_source(first: Any, second: Any) -> bool:
    """Return whether two frames are derived from the same data."""
    first_names = {node._name for node in _iter_row_sources(first.expr)}
    return any(node._name in first_names for node in _iter_row_sources(second.expr))


def pack_frames(frames: list[Any]) -> list[Any]:
    """Return a delayed `PackedBlocks` for each partition, from one computation of the frames."""
    import dask.dataframe

    packed = dask.dataframe.map_partitions(
        PackedBlocks, *frames, meta=(None, object), align_dataframes=False, enforce_metadata=False
    )
    # The optimizer reads only the columns that are used, but it may duplicate an operation in order
    # to specialize it for each frame. Then the expression is used as it was written.
    expression = packed.optimize(fuse=False).expr
    if not _has_shared_operations(expression.dependencies()):
        expression = packed.expr.lower_completely()
    fused = type(packed)(expression.fuse())
    return list(fused.to_delayed(optimize_graph=False))


def _iter_row_sources(expression: Any) -> Iterator[Any]:
    """Yield `expression` and its ancestors, except for values that are only broadcast to rows."""
    from dask.dataframe.dask_expr._expr import Elemwise

    pending = [expression]
    visited_names = set()
    while pending:
        node = pending.pop()
        if node._name in visited_names:
            continue
        visited_names.add(node._name)
        yield node
        for parent in node.dependencies():
            is_lookup = isinstance(node, Elemwise) and parent.npartitions < node.npartitions
            if parent.ndim > 0 and not is_lookup:
                pending.append(parent)


def _is_shuffle_key(key: Any) -> bool:
    """Return whether `key` names a partition of a shuffle's result."""
    return isinstance(key, tuple) and str(key[0]).startswith(SHUFFLE_KEY_PREFIXES)


def _find_shuffles(values: Any) -> set[str]:
    """Return the names of the pending shuffles that determine the order of rows in `values`."""
    if not dask.is_dask_collection(values):
        return set()
    # Arrays and delayed objects that were made from a frame keep only its tasks.
    graph = dict(values.__dask_graph__())
    # A persisted shuffle keeps its prefix, but its keys are only stored partitions or aliases.
    names = {
        key[0]
        for key in filter(_is_shuffle_key, graph)
        if not all(map(_is_shuffle_key, get_dependencies(graph, key)))
    }
    if names and is_dask_frame(values):
        expression = values.expr.lower_completely()
        ancestor_names = {node._name for node in expression.walk()}
        names -= ancestor_names - {node._name for node in _iter_row_sources(expression)}
    return names


def _has_shared_operations(expressions: list[Any]) -> bool:
    """Return whether all expressions derive from one of them, element-wise operations aside."""
    from dask.dataframe.dask_expr._expr import Elemwise

    operation_sets = [
        {node._name for node in _iter_row_sources(expression) if not isinstance(node, Elemwise)}
        for expression in expressions
    ]
    shared_operations = set.intersection(*operation_sets)
    private_operations = set.union(*operation_sets) - shared_operations
    has_private_shuffle = any(name.startswith(SHUFFLE_KEY_PREFIXES) for name in private_operations)
    return shared_operations in operation_sets and not has_private_shuffle
