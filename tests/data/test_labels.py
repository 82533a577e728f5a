"""The distinct values of class labels."""

import numpy as np
import pytest

from polyreg._data.labels import find_unique_labels


@pytest.mark.parametrize("dtype", ["i1", "u1", "i8", "u8", "?"])
@pytest.mark.parametrize("label_range", [0, 1, 5, 255])
def test_integer_labels_match_numpy(dtype, label_range, rng):
    limits = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    offsets = rng.integers(0, label_range + 1, 300).tolist()
    for values in ([limits[0] + k for k in offsets], [limits[1] - k for k in offsets]):
        labels = np.array(values, dtype)
        actual = find_unique_labels(labels, "y")
        assert actual.dtype == labels.dtype
        assert actual.tolist() == np.unique(labels).tolist()
