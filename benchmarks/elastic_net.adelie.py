"""adelie as a peer for elastic_net.py, called as elastic_net.R is.

It needs NumPy 1, so it runs in an environment of its own.
"""

import sys
import time

import adelie
import numpy as np


def grid(x: np.ndarray, y: np.ndarray, threshold: float) -> list:
    options = {
        "lmda_path": np.array([0.1, 0.01, 0.001]),
        "tol": threshold,
        "max_iters": 10**7,
        "early_exit": False,
        "progress_bar": False,
    }
    ratios = (0.1, 0.5, 0.9)
    if len(x) > x.shape[1]:
        gram, xty = (x.T @ x / len(x)).T, y @ x / len(x)
        options |= {"tol": threshold * y.var(), "rdev_tol": 0}
        return [adelie.solver.gaussian_cov(gram, xty, alpha=r, **options) for r in ratios]
    options |= {"intercept": False, "adev_tol": 1}
    return [adelie.grpnet(x, adelie.glm.gaussian(y), alpha=r, **options) for r in ratios]


for line in sys.stdin:
    rows, columns, threshold = line.split()
    x = np.asfortranarray(np.fromfile("x").reshape(int(rows), int(columns)))
    y, seconds = np.fromfile("y"), []
    while sum(seconds) < 0.2:
        start = time.process_time()
        states = grid(x, y, float(threshold))
        seconds.append(time.process_time() - start)
    np.vstack([state.betas.toarray() for state in states]).tofile("w")
    print(min(seconds), flush=True)
