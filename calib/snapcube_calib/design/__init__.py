"""From a lens's description to its optics, by Fresnel propagation. Lengths are in µm."""
