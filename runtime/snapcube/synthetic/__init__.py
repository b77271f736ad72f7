"""Generated spectra and scenes, for training, self-checks and the demo."""
