"""Fit the bundled generator of reflectances.

    python -m snapcube_export.fit_reflectances INDOOR.mat OUTDOOR.npz

The first file holds `wavelength` (B) and `data` (B, samples). The second holds `wavelengths_nm`
(B), `reflectances` (samples, B) and each sample's `kind`.
"""

import sys

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.io import loadmat
from scipy.special import logit

from snapcube.synthetic.spectra import MIXTURE_FILE, OUTDOOR_FILE

CLUSTERS, DIRECTIONS = 24, 8
# Each group's kinds, clusters and share of the draws. The library is mostly soils, and scenes are
# not. The last group holds every other kind: roofs, roads, paints and metals.
GROUPS = (
    (("canopy",), 10, 0.45),
    (("bark", "char", "litter", "mixed", "npv", "wood"), 4, 0.15),
    (("dirt", "gravel", "sand", "soil"), 8, 0.2),
    ((), 12, 0.2),
)


def fit_mixture(reflectances: np.ndarray, clusters: int = CLUSTERS) -> dict[str, np.ndarray]:
    """Cluster (samples, B) logits by colour; keep each cluster's mean and main directions."""
    logits = logit(reflectances.clip(0.01, 0.97))
    colours = logits - 0.7 * logits.mean(1, keepdims=True)
    labels = kmeans2(colours, clusters, iter=50, minit="++", seed=0)[1]
    means, spreads = [], []
    for cluster in range(clusters):
        members = logits[labels == cluster]
        variances, directions = np.linalg.eigh(np.cov(members.T))
        means.append(members.mean(0))
        spreads.append(directions[:, -DIRECTIONS:] * np.sqrt(variances[-DIRECTIONS:].clip(0)))
    return {
        "means": np.array(means, np.float32),
        "spreads": np.array(spreads, np.float32),
        "sizes": np.bincount(labels),
    }


def fit_indoor(path: str) -> dict[str, np.ndarray]:
    table = loadmat(path)
    reflectances = table["data"].T
    # Some collections stop short of the last wavelength, and are padded with zeros.
    mixture = fit_mixture(reflectances[reflectances[:, -1] > 0])
    del mixture["sizes"]
    return {"wavelengths_nm": table["wavelength"].ravel(), **mixture}


def fit_outdoor(path: str) -> dict[str, np.ndarray]:
    with np.load(path) as library:
        nm, kinds, spectra = (library[key] for key in ("wavelengths_nm", "kind", "reflectances"))
    # A few have gaps, or spikes where the sun's water bands left no light to measure by.
    left = (spectra > 0).all(1) & (np.abs(np.diff(spectra, 2)[:, nm[1:-1] > 780]) < 0.03).all(1)
    parts = []
    for names, clusters, share in GROUPS:
        members = left & np.isin(kinds, names) if names else left
        left = left & ~members
        mixture = fit_mixture(spectra[members].astype(float), clusters)
        weights = np.sqrt(mixture.pop("sizes"))  # rare materials keep a say
        parts.append({**mixture, "weights": share * weights / weights.sum()})
    joined = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    return {"wavelengths_nm": nm, **joined}


if __name__ == "__main__":
    for file, arrays in (
        (MIXTURE_FILE, fit_indoor(sys.argv[1])),
        (OUTDOOR_FILE, fit_outdoor(sys.argv[2])),
    ):
        np.savez(file, **arrays)  # type: ignore[arg-type]
