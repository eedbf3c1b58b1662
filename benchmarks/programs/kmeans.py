"""usage: kmeans.py STEPS. scikit-learn's KMeans, whose wheel has a libgomp of its own."""

import sys

import numpy as np
from sklearn.cluster import KMeans

points = np.random.default_rng(0).normal(size=(20_000, 8))
model = KMeans(16, init="random", n_init=int(sys.argv[1]), max_iter=100, random_state=0)
print(f"{model.fit(points).inertia_:.9g}")
