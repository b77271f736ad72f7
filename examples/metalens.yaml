# snapcube design examples/metalens.yaml -o optics.npz
# Three metalenses, a sector each, before a sensor with no filters.
aperture_mm: 0.55
distance_mm: 10
pixel_um: 5
psf_size: 63
bands_nm: 400:10:700
sensor: mono            # or rgb, flat, or a table of the response
noise_sigma: 0.001

metalens:
  multiplexing: angular # or interleaved
  lenses:               # offsets are across, then down
    - {focus_nm: 450, offset_px: [5, 9]}
    - {focus_nm: 550, offset_px: [-10, 0]}
    - {focus_nm: 650, offset_px: [5, -9]}
  # nanostructures: pillars.csv
