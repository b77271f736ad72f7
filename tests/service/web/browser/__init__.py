"""The viewer in Chromium. As a package, its tests share one browser, which closes after them."""
