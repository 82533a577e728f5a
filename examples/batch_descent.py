"""Batch gradient descent: one step per epoch, along the mean of error * term.

It converges slowly to the solution that least squares computes directly.
"""

import numpy as np

import polyreg

X = np.array([[1, 1], [1, 2], [2, 2], [2, 3]])
y = X @ [1, 2] + 3

model = polyreg.PolynomialSGD(
    degree=1,
    scaler=None,
    batch_size=None,
    learning_rate="constant",
    eta0=0.1,
    max_iter=1000,
    tol=None,
).fit(X, y)

for step in (1, 10, 100, 1000):
    print(f"step {step:4}: loss {model.loss_curve_[step - 1]:.2e}")
print("descent:      ", model.equation(digits=12))
print("least squares:", polyreg.PolynomialRegression(degree=1).fit(X, y).equation(digits=12))
