import os

from gentl.fixture import fake_camera, fake_producer_library  # noqa: F401

# A vendor's producer would broadcast on every network interface, and could open a real camera.
os.environ.pop("GENICAM_GENTL64_PATH", None)
