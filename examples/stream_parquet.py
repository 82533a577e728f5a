"""Fit a Parquet file of any size, one batch at a time.

Usage: python stream_parquet.py [file.parquet]

The last column is the target. With no file, a small one is generated. Needs pyarrow.
"""

import io
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import polyreg

if len(sys.argv) > 1:
    source = sys.argv[1]
else:
    speed, load, noise = np.random.default_rng(0).uniform(0, 10, (3, 500_000))
    source = io.BytesIO()
    wear = 2 + 0.3 * speed * load + (noise - 5) / 100
    pq.write_table(pa.table({"speed": speed, "load": load, "wear": wear}), source)

model = polyreg.PolynomialRegression(degree=2)
for batch in pq.ParquetFile(source).iter_batches(batch_size=100_000):
    *input_names, target_name = batch.column_names
    model.partial_fit(batch.select(input_names), batch[target_name])

# This equals the fit on the whole file.
print(model.equation(digits=3))
