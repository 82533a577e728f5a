"""The record of a problem's fixed points and shapes."""

import numpy as np

from .._solvers.constraints import SHAPES, Constraints
from .record_reader import Record, RecordReader


def encode_constraints(constraints: Constraints) -> Record:
    shape_range = constraints.shape_range
    return {
        "fixed_inputs": constraints.fixed_inputs,
        "fixed_input_remainders": constraints.fixed_input_remainders,
        "fixed_targets": constraints.fixed_targets,
        "shapes": list(constraints.shapes),
        "shape_range": None if shape_range is None else np.array(shape_range),
    }


def decode_constraints(reader: RecordReader, input_count: int) -> Constraints:
    fixed_inputs = reader.read_array("fixed_inputs", (None, input_count))
    fixed_targets = reader.read_array("fixed_targets", (len(fixed_inputs), None))
    if not fixed_targets.shape[1]:
        reader.reject("fixed_targets", "have at least one column")
    shapes = tuple(reader.read_list("shapes"))
    if not all(type(name) is str and name in SHAPES for name in shapes):
        reader.reject("shapes", f"hold only names from {list(SHAPES)}")
    if shapes and input_count != 1:
        reader.reject("shapes", f"be empty, as there are {input_count} inputs")
    shape_range = None
    if reader.has("shape_range"):
        low, high = reader.read_array("shape_range", (2,)).tolist()
        if low > high:
            reader.reject("shape_range", "be in increasing order")
        shape_range = (low, high)
    return Constraints(
        fixed_inputs=fixed_inputs,
        fixed_input_remainders=reader.read_array("fixed_input_remainders", fixed_inputs.shape),
        fixed_targets=fixed_targets,
        shapes=shapes,
        shape_range=shape_range,
    )
