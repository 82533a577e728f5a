"""Logistic regression: who survived the Titanic?

Usage: python titanic.py train.csv

Get the file from Kaggle's competition "Titanic: Machine Learning from Disaster".
"""

import csv
import sys

import numpy as np

import polyreg

if len(sys.argv) != 2:
    sys.exit(__doc__)
with open(sys.argv[1], newline="", encoding="utf-8-sig") as file:
    rows = list(csv.DictReader(file))

X = np.array(
    [
        [row["Pclass"], int(row["Sex"] == "female"), row["Age"] or "nan", row["Fare"]]
        for row in rows
    ],
    float,
)
survived = np.array([int(row["Survived"]) for row in rows])
has_age = ~np.isnan(X[:, 2])

# Least squares on the labels is the simplest classifier.
# Sex is 0 or 1, so its square is no new term: rank_ counts those that are.
for degree in (1, 2, 3):
    model = polyreg.PolynomialRegression(degree).fit(X[has_age], survived[has_age])
    classifier = polyreg.PolynomialClassifier(degree, alpha=0).fit(X[has_age], survived[has_age])
    correct_count = np.sum(classifier.predict(X[has_age]) == survived[has_age])
    print(
        f"degree {degree}: R^2 {model.score(X[has_age], survived[has_age]):.9f}, "
        f"{model.rank_} independent terms of {len(model.coef_)}, "
        f"{correct_count} of {has_age.sum()} right"
    )

# Logistic regression gives probabilities. A lower log loss is better.
for degree in (1, 2, 3):
    logistic = polyreg.PolynomialLogistic(degree).fit(X[has_age], survived[has_age])
    log_loss = polyreg.losses.LogLoss()(survived[has_age], logistic.decision_function(X[has_age]))
    correct_count = np.sum(logistic.predict(X[has_age]) == survived[has_age])
    print(f"logistic, degree {degree}: log loss {log_loss:.8f}, {correct_count} right")

logistic = polyreg.PolynomialLogistic(2).fit(X[has_age], survived[has_age])
passengers = {
    "a woman of 30 in first class": [1, 1, 30, 80],
    "a man of 30 in third class": [3, 0, 30, 8],
}
for description, inputs in passengers.items():
    print(f"{description} survives with probability {logistic.predict_proba([inputs])[0, 1]:.2f}")

# polyreg refuses missing values. Estimate each missing age from the other inputs, then classify.
other_inputs = X[:, [0, 1, 3]]
age_model = polyreg.PolynomialRidge().fit(other_inputs[has_age], X[has_age, 2])
X[~has_age, 2] = age_model.predict(other_inputs[~has_age])
predictions = logistic.predict(X[~has_age])
print(f"with no age: {np.sum(predictions == survived[~has_age])} of {len(predictions)} right")
