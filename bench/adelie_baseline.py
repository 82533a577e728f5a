"""Time adelie's lasso path. It needs NumPy 1.x, so it runs in a separate environment.

Usage: python adelie_baseline.py PROBLEM.npz RESULT.npz
"""

import sys

import adelie
import numpy as np
from timing import time_call
from workloads import build_pipeline

RUN_COUNT = 3


def main(problem_path, result_path):
    problem = dict(np.load(problem_path))

    def solve_path():
        return adelie.grpnet(
            build_pipeline(int(problem["degree"])).fit_transform(problem["X"]),
            adelie.glm.gaussian(problem["y"]),
            lmda_path=problem["alphas"],
            tol=1e-12,
            early_exit=False,
            n_threads=2,
            progress_bar=False,
        )

    durations = []
    for _ in range(RUN_COUNT):
        state, seconds = time_call(solve_path)
        durations.append(seconds)
    np.savez(result_path, seconds=min(durations), coefficients=state.betas.toarray().T)


if __name__ == "__main__":
    main(*sys.argv[1:])
