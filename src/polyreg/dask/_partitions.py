"""The arguments of a fit as sequences of row blocks, and their division into equal partitions."""

from itertools import accumulate, pairwise
from math import isnan
from typing import Any, NamedTuple

import dask
import numpy as np

from ._lineage import PackedBlocks, have_common_source, is_dask_frame, pack_frames


class BlockSequence(NamedTuple):
    """The row blocks of one argument or, as `PackedBlocks`, of several.

    `sizes` is None if the number of rows in a block is unknown. If `is_local`, the blocks are in
    memory; otherwise they are delayed.
    """

    names: tuple[str, ...]
    blocks: list[Any]
    sizes: list[int] | None = None
    is_local: bool = False


def unpack_blocks(block: Any) -> tuple[Any, ...]:
    """Return the block of each argument in a computed block of a `BlockSequence`."""
    return block.blocks if isinstance(block, PackedBlocks) else (block,)


def make_block_sequences(arguments: dict[str, Any], *, allow_packing: bool) -> list[BlockSequence]:
    """Divide each argument into blocks. The first sequence has those of `X`."""
    frames = {name: values for name, values in arguments.items() if is_dask_frame(values)}
    related_names = [
        name
        for name, frame in frames.items()
        if any(have_common_source(frame, frames[other]) for other in frames if other != name)
    ]
    can_pack = allow_packing and len({frames[name].npartitions for name in related_names}) == 1
    sequences = []
    for name, values in arguments.items():
        if name not in frames:
            sequences.append(_split_array(name, values))
        elif name not in related_names or not can_pack:
            # Without optimization, related frames share the tasks that they have in common.
            blocks = values.to_delayed(optimize_graph=name not in related_names)
            sequences.append(BlockSequence((name,), blocks))
        elif name == related_names[0]:
            blocks = pack_frames([frames[related_name] for related_name in related_names])
            sequences.append(BlockSequence(tuple(related_names), blocks))
    return sequences


def _split_array(name: str, values: Any) -> BlockSequence:
    """Return the blocks of a Dask array, or one block for an argument that is in memory."""
    if not dask.is_dask_collection(values):
        return BlockSequence((name,), [values], [len(values)], is_local=True)
    if values.ndim == 2:
        values = values.rechunk({1: -1})
    # Without optimization, the graphs of X and y share the tasks that they have in common.
    blocks = values.to_delayed(optimize_graph=False).ravel().tolist()
    sizes = list(values.chunks[0])
    return BlockSequence((name,), blocks, None if any(map(isnan, sizes)) else sizes)


def _count_block_rows(block: Any) -> int | None:
    """Return the number of rows, or None if the packed blocks differ in it."""
    row_counts = set(map(len, unpack_blocks(block)))
    return row_counts.pop() if len(row_counts) == 1 else None


def compute_block_sizes(sequences: list[BlockSequence]) -> list[BlockSequence] | None:
    """Count the rows of blocks of unknown size, in one pass. None if packed blocks differ."""
    count_rows = dask.delayed(_count_block_rows)
    lazy_sizes = [
        sequence.sizes or list(map(count_rows, sequence.blocks)) for sequence in sequences
    ]
    all_sizes = dask.compute(*lazy_sizes)
    if any(None in sizes for sizes in all_sizes):
        return None
    return [
        sequence._replace(sizes=sizes) for sequence, sizes in zip(sequences, all_sizes, strict=True)
    ]


def repartition_blocks(sequence: BlockSequence, sizes: list[int]) -> BlockSequence:
    """Return the same rows in blocks of the given `sizes`."""
    assert sequence.sizes is not None
    if sequence.sizes == sizes:
        return sequence
    if sum(sequence.sizes) != sum(sizes):
        raise ValueError(
            f"inconsistent numbers of samples: X has {sum(sizes)} rows, "
            f"but {sequence.names[0]} has {sum(sequence.sizes)}"
        )
    slice_rows = _slice_rows if sequence.is_local else dask.delayed(_slice_rows)
    boundaries = np.cumsum([0, *sequence.sizes])
    blocks = []
    for start, stop in pairwise(accumulate(sizes, initial=0)):
        first_index = (
            min(int(np.searchsorted(boundaries, start, "right")), len(sequence.blocks)) - 1
        )
        stop_index = max(int(np.searchsorted(boundaries, stop)), first_index + 1)
        parts = [
            slice_rows(
                sequence.blocks[index], max(start - boundaries[index], 0), stop - boundaries[index]
            )
            for index in range(first_index, stop_index)
        ]
        blocks.append(parts[0] if len(parts) == 1 else dask.delayed(_concatenate_rows)(*parts))
    return sequence._replace(blocks=blocks, sizes=sizes)


def _slice_rows(block: Any, start: int, stop: int) -> Any:
    if isinstance(block, PackedBlocks):
        return PackedBlocks(*(_slice_rows(member, start, stop) for member in block.blocks))
    return getattr(block, "iloc", block)[start:stop]


def _concatenate_rows(*parts: Any) -> Any:
    if isinstance(parts[0], PackedBlocks):
        members = zip(*(part.blocks for part in parts), strict=True)
        return PackedBlocks(*(_concatenate_rows(*member) for member in members))
    if hasattr(parts[0], "iloc"):
        import pandas as pd

        return pd.concat(parts)
    return (np.ma if any(map(np.ma.isMaskedArray, parts)) else np).concatenate(parts)
