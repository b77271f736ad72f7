"""Cluster a cube's spectra with scikit-learn, and save the clusters as a class set."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

import snapcube
from snapcube.analysis import ClassSet
from snapcube.sources.simulated import SimulatedSource

cube = snapcube.Pipeline("rgb").process(next(iter(SimulatedSource("rgb", (96, 96)))))

spectra = normalize(np.asarray(cube)[:, cube.valid].T)  # (pixels, bands), without brightness
clusters = KMeans(4, random_state=0).fit(spectra)

centres = {f"cluster {n}": centre for n, centre in enumerate(clusters.cluster_centers_)}
ClassSet.from_cube(cube, centres).save("clusters.json", overwrite=True)  # for --classes
for name, count in zip(centres, np.bincount(clusters.labels_), strict=True):
    print(f"{name} holds {count / len(spectra):.0%} of the valid pixels")
