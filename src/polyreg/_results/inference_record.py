"""The part of a least-squares fit's uncertainty that a saved model keeps by default."""

from typing import NamedTuple

from .._utils.arrays import Array

# For each dependent column, the independent columns of which it is a linear combination.
Aliases = dict[int, list[int]]


class CodedEffects(NamedTuple):
    """The fit in coded inputs, which span -1 to 1. The arrays have shape (targets, columns)."""

    estimates: Array
    stderr: Array
    aliases: Aliases


class InferenceRecord(NamedTuple):
    """What `summary` needs from the Gram matrix, with a few numbers for each term.

    Attributes
    ----------
    stderr : ndarray of shape (targets, columns)
        The standard error of each coefficient, in the units of the data. NaN for a dependent
        term, and for the constant of a model without an intercept.
    aliases : Aliases
        Indices only: the coefficients of a dependence could disclose a row.
    coded_effects : CodedEffects or None
        None if the terms do not allow a shift of the inputs.
    spans_constant : bool
        Whether the model has an intercept, or its terms can represent one.
    """

    stderr: Array
    aliases: Aliases
    coded_effects: CodedEffects | None
    spans_constant: bool
