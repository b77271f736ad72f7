# After a change: sudo systemctl reload snapcube. Every key is in docs/config.md.

# Without a calibration the viewer shows raw frames, for aligning and focusing.
# camera: /etc/snapcube/camera.calib

source:
  genicam:
    # producer: /opt/vendor/lib/producer.cti  # default: GENICAM_GENTL64_PATH, from ./environment
    # serial: 21290846                        # needed if there are several cameras
    # pixel_format: Mono12p
    # exposure_us: 10000
    # gain_db: 0
    # frame_rate: 15

output:
  folder: /var/lib/snapcube
  min_free_mb: 2000

server:
  port: 8642
  # To reach the viewer from other machines, then restart:
  # host: 0.0.0.0
  # token_file: /etc/snapcube/token
  # certificate_file: /etc/snapcube/server.crt  # TLS: see docs/service.md
  # key_file: /etc/snapcube/server.key
