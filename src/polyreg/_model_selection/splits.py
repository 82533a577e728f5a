"""The training and test rows of each split, from the parameters `cv` and `groups`."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._data.labels import find_unique_labels, read_labels
from .._utils.arrays import Array
from .._utils.validation import check_integer, check_random_state

DEFAULT_FOLD_COUNT = 5
NO_WEIGHTED_SPLIT_MESSAGE = (
    "no split of cv has rows with a positive sample_weight in both its training and its test set"
)


class Split(NamedTuple):
    """Sorted row indices. `train_indices` is None if they are all the rows outside the test set."""

    train_indices: Array | None
    test_indices: Array

    def count_train_rows(self, row_count: int) -> int:
        """Return the size of the training set, if there are `row_count` rows in all."""
        if self.train_indices is None:
            return row_count - len(self.test_indices)
        return len(self.train_indices)

    def get_train_indices(self, row_count: int) -> Array:
        """Return the training rows, if there are `row_count` rows in all."""
        if self.train_indices is not None:
            return self.train_indices
        train_mask = np.ones(row_count, bool)
        train_mask[self.test_indices] = False
        return np.flatnonzero(train_mask)


def make_splits(
    cv: Any, row_count: int, *, random_state: Any, X: Any, y: Any, groups: Any
) -> list[Split]:
    """Check `cv`, and return its splits. `X` and `y` are only passed on to a splitter."""
    if cv is None:
        cv = DEFAULT_FOLD_COUNT
    if isinstance(cv, Integral):
        fold_indices = _assign_folds(cv, row_count, random_state, groups)
        return [Split(None, np.flatnonzero(fold_indices == index)) for index in range(int(cv))]
    if isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        raise ValueError(
            "cv must be an integer, a splitter or (train, test) pairs, or for PolynomialRidgeCV "
            f'on rows in memory "loo"; not {cv!r}'
        )
    pairs = cv.split(X, y, groups) if hasattr(cv, "split") else cv
    splits = [_read_split(train, test, row_count) for train, test in pairs]
    if not splits:
        raise ValueError("cv gave no splits; a generator can be used only once")
    return splits


def select_weighted_splits(splits: list[Split], positive_mask: Array) -> list[Split]:
    """Return the splits whose training and test sets both have a row in `positive_mask`."""
    positive_count = int(np.count_nonzero(positive_mask))

    def has_weight(split: Split) -> bool:
        test_count = int(np.count_nonzero(positive_mask[split.test_indices]))
        if split.train_indices is None:
            return 0 < test_count < positive_count
        return test_count > 0 and bool(positive_mask[split.train_indices].any())

    weighted_splits = list(filter(has_weight, splits))
    if not weighted_splits:
        raise ValueError(NO_WEIGHTED_SPLIT_MESSAGE)
    return weighted_splits


def is_partition(splits: list[Split], row_count: int) -> bool:
    """Return whether each row is tested exactly once, by a fit to all the other folds."""
    if any(split.train_indices is not None for split in splits):
        return False
    if sum(len(split.test_indices) for split in splits) != row_count:
        return False
    tested_mask = np.zeros(row_count, bool)
    for split in splits:
        tested_mask[split.test_indices] = True
    return bool(tested_mask.all())


def _assign_folds(cv: Any, row_count: int, random_state: Any, groups: Any) -> Array:
    """Return each row's fold, as scikit-learn's `KFold` or `GroupKFold` with `shuffle=True`."""
    fold_count = check_integer("cv", cv, minimum=2)
    group_indices = None
    group_count = row_count
    if groups is not None:
        labels = read_labels(groups, "groups")
        if len(labels) != row_count:
            raise ValueError(f"groups has {len(labels)} rows, but X has {row_count}")
        unique_labels = find_unique_labels(labels, "groups")
        group_indices = np.searchsorted(unique_labels, labels)
        group_count = len(unique_labels)
    if fold_count > group_count:
        count_name = "n_samples" if groups is None else "the number of groups"
        raise ValueError(f"cv={fold_count} folds cannot be made, as {count_name}={group_count}")
    fold_sizes = group_count // fold_count + (np.arange(fold_count) < group_count % fold_count)
    fold_indices = np.empty(group_count, np.min_scalar_type(fold_count))
    permutation = check_random_state(random_state).permutation(group_count)
    fold_indices[permutation] = np.repeat(
        np.arange(fold_count, dtype=fold_indices.dtype), fold_sizes
    )
    return fold_indices if group_indices is None else fold_indices[group_indices]


def _read_split(train: Any, test: Any, row_count: int) -> Split:
    """Check one (train, test) pair, and omit the training rows if they are the complement."""
    train_indices = _read_row_indices(train, row_count)
    test_indices = _read_row_indices(test, row_count)
    used_mask = np.zeros(row_count, bool)
    used_mask[train_indices] = True
    used_mask[test_indices] = True
    is_complement = len(train_indices) + len(test_indices) == row_count and used_mask.all()
    return Split(None if is_complement else train_indices, test_indices)


def _read_row_indices(rows: Any, row_count: int) -> Array:
    """Convert indices or a boolean mask to sorted, non-negative indices."""
    indices = np.asarray(rows)
    if indices.dtype == bool and indices.shape == (row_count,):
        indices = np.flatnonzero(indices)
    is_index_array = indices.ndim == 1 and indices.size and indices.dtype.kind in "iu"
    if not is_index_array or indices.min() < -row_count or indices.max() >= row_count:
        raise ValueError(
            f"each training and test set in cv must list some of the rows 0 to {row_count - 1}"
        )
    return np.sort(indices.astype(np.intp) % row_count)
