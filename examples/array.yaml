# snapcube design examples/array.yaml -o optics.npz
# snapcube train --design examples/array.yaml -o my-array
# Six diffractive lenses, each behind its own colour filter.
aperture_mm: 2
distance_mm: 16
pixel_um: 3.45
psf_size: 63
bands_nm: 429:9:699
sensor: mono
noise_sigma: 0.008

array:
  passbands_nm: [420-475, 465-520, 510-565, 555-610, 600-655, 645-700] # or filters: filters.csv
  ring_um: 2                                                           # or heights: heights.csv
  max_height_um: 2
