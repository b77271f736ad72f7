"""A spectral filter array: a pattern of filters that repeats over the pixels of one sensor."""
