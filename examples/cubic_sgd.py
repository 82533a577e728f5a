"""Textbook SGD on raw powers: each degree needs its own learning rate.

For each row, the update is w -= eta0 * error * term. A cube is thousands of times larger than its
input, so a rate that suits a line makes a cubic diverge. Needs matplotlib; writes cubic_sgd.png.
"""

import numpy as np

import polyreg
from polyreg.metrics import mean_squared_error

rng = np.random.RandomState(0)
x = rng.rand(100) * np.arange(100) * 0.5 - 20
y = 0.002 * x**3 - 0.005 * x**2 + 0.003 * x + 5 * rng.rand(100)
train, test = np.split(rng.permutation(100), [80])


def fit_constant_rate_sgd(degree, rate, rows):
    """Run 100 epochs of unscaled, unshuffled SGD on the given row indices."""
    return polyreg.PolynomialSGD(
        degree,
        scaler=None,
        learning_rate="constant",
        eta0=rate,
        shuffle=False,
        max_iter=100,
        tol=None,
    ).fit(x[rows], y[rows])


def compute_mse(model, rows):
    """Return the mean squared error on the given row indices."""
    return mean_squared_error(y[rows], model.predict(x[rows]))


for degree, rate in ((1, 5e-4), (2, 1e-6), (3, 1e-8)):
    model = fit_constant_rate_sgd(degree, rate, train)
    print(f"degree {degree}, eta0 {rate:g}: test MSE {compute_mse(model, test):.8f}")

# To choose among them, use validation rows. The test rows must not influence the choice.
inner_train, validation = np.split(train, [60])
validation_errors = {}
for degree in (1, 2, 3):
    for rate in (5e-4, 1e-6, 1e-8):
        try:
            model = fit_constant_rate_sgd(degree, rate, inner_train)
            validation_errors[degree, rate] = compute_mse(model, validation)
        except ValueError as error:
            print(f"degree {degree}: {error}")

degree, rate = min(validation_errors, key=validation_errors.get)
print(f"chosen: degree {degree}, eta0 {rate:g}")
polyreg.plot.fit(fit_constant_rate_sgd(degree, rate, train), x, y).figure.savefig("cubic_sgd.png")

# The default rate needs no search.
model = polyreg.PolynomialSGD(3).fit(x[train], y[train])
print(f"defaults: test MSE {compute_mse(model, test):.2f}")
