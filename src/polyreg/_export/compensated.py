"""The double-double multiply-add that generated code uses when the terms of a model cancel.

It combines Dekker's exact product with Knuth's TwoSum, and needs only float64 addition,
subtraction and multiplication. Each target language renders this one list of operations.
"""

from typing import NamedTuple

# Multiplying by 2**27 + 1 splits a float64 into two halves whose products are exact (Veltkamp).
SPLITTER = 2.0**27 + 1


class Operation(NamedTuple):
    """The statement `target = left operator right`."""

    target: str
    left: str
    operator: str
    right: str


# result = c + a * b, from a_high, a_low, b_high, b_low, c_high, c_low and splitter.
MULTIPLY_ADD_OPERATIONS = (
    # Veltkamp splitting of a_high and b_high.
    Operation("a_scaled", "splitter", "*", "a_high"),
    Operation("a_excess", "a_scaled", "-", "a_high"),
    Operation("a_head", "a_scaled", "-", "a_excess"),
    Operation("a_tail", "a_high", "-", "a_head"),
    Operation("b_scaled", "splitter", "*", "b_high"),
    Operation("b_excess", "b_scaled", "-", "b_high"),
    Operation("b_head", "b_scaled", "-", "b_excess"),
    Operation("b_tail", "b_high", "-", "b_head"),
    # The rounded product, and its exact error.
    Operation("product", "a_high", "*", "b_high"),
    Operation("partial", "a_head", "*", "b_head"),
    Operation("error", "partial", "-", "product"),
    Operation("partial", "a_head", "*", "b_tail"),
    Operation("error", "error", "+", "partial"),
    Operation("partial", "a_tail", "*", "b_head"),
    Operation("error", "error", "+", "partial"),
    Operation("partial", "a_tail", "*", "b_tail"),
    Operation("error", "error", "+", "partial"),
    # The first-order contributions of the low parts.
    Operation("partial", "a_high", "*", "b_low"),
    Operation("error", "error", "+", "partial"),
    Operation("partial", "a_low", "*", "b_high"),
    Operation("error", "error", "+", "partial"),
    Operation("error", "error", "+", "c_low"),
    # TwoSum of the product and c_high.
    Operation("result_high", "product", "+", "c_high"),
    Operation("c_rounded", "result_high", "-", "product"),
    Operation("product_rounded", "result_high", "-", "c_rounded"),
    Operation("partial", "product", "-", "product_rounded"),
    Operation("error", "error", "+", "partial"),
    Operation("partial", "c_high", "-", "c_rounded"),
    Operation("result_low", "error", "+", "partial"),
)
