"""Fit the bundled generator of reflectances: python -m snapcube_export.fit_reflectances FILE.mat

The file holds `wavelength` (B) and `data` (B, samples).
"""

import sys

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.io import loadmat
from scipy.special import logit

from snapcube.synthetic.spectra import MIXTURE_FILE

CLUSTERS, DIRECTIONS = 24, 8


def fit_mixture(reflectances: np.ndarray) -> dict[str, np.ndarray]:
    """Cluster (samples, B) logits by colour; keep each cluster's mean and main directions."""
    logits = logit(reflectances.clip(0.01, 0.97))
    colours = logits - 0.7 * logits.mean(1, keepdims=True)
    labels = kmeans2(colours, CLUSTERS, iter=50, minit="++", seed=0)[1]
    means, spreads = [], []
    for cluster in range(CLUSTERS):
        members = logits[labels == cluster]
        variances, directions = np.linalg.eigh(np.cov(members.T))
        means.append(members.mean(0))
        spreads.append(directions[:, -DIRECTIONS:] * np.sqrt(variances[-DIRECTIONS:].clip(0)))
    return {"means": np.array(means, np.float32), "spreads": np.array(spreads, np.float32)}


if __name__ == "__main__":
    table = loadmat(sys.argv[1])
    reflectances = table["data"].T
    # Some collections stop short of the last wavelength, and are padded with zeros.
    mixture = fit_mixture(reflectances[reflectances[:, -1] > 0])
    np.savez(
        MIXTURE_FILE,
        wavelengths_nm=table["wavelength"].ravel(),
        means=mixture["means"],
        spreads=mixture["spreads"],
    )
