#!/bin/sh
# Installs the service: sudo -E systemd/install.sh
#
# It uses the virtual environment in /opt/snapcube, and makes it from this checkout if it is not
# there. It never replaces anything in /etc/snapcube. With DESTDIR set, it only stages files there.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
root=${DESTDIR:-}
venv=/opt/snapcube
settings=$root/etc/snapcube

if [ "$#" -gt 0 ]; then
    echo "usage: sudo -E $0" >&2
    exit 2
elif [ -z "$root" ] && [ "$(id -u)" != 0 ]; then
    echo "install.sh needs root; run: sudo -E $0" >&2
    exit 1
fi

umask 022
if [ -z "$root" ] && [ ! -x $venv/bin/snapcube ]; then
    # The service cannot see a Python under /home, and JetPack's TensorRT is a system package.
    /usr/bin/python3 -m venv --system-site-packages $venv
    $venv/bin/pip install "$here/.."
fi

install -Dm644 "$here/snapcube.service" "$root/etc/systemd/system/snapcube.service"
install -Dm644 "$here/70-snapcube.rules" "$root/etc/udev/rules.d/70-snapcube.rules"
install -Dm644 "$here/sysusers.conf" "$root/etc/sysusers.d/snapcube.conf"
install -Dm644 "$here/tmpfiles.conf" "$root/etc/tmpfiles.d/snapcube.conf"

[ -e "$settings/config.yaml" ] || install -Dm644 "$here/config.yaml" "$settings/config.yaml"
if [ ! -e "$settings/token" ]; then
    (umask 027 && od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >"$settings/token")
fi
# Vendors set this in login shells, which a service never runs.
if [ ! -e "$settings/environment" ] && [ -n "${GENICAM_GENTL64_PATH:-}" ]; then
    printf 'GENICAM_GENTL64_PATH=%s\n' "$GENICAM_GENTL64_PATH" >"$settings/environment"
fi
[ -z "$root" ] || exit 0

systemd-sysusers snapcube.conf
chgrp snapcube "$settings/token"
systemd-tmpfiles --create snapcube.conf
udevadm control --reload
udevadm trigger --subsystem-match=usb
systemctl daemon-reload

[ -e "$settings/environment" ] || echo "Set source.genicam.producer in $settings/config.yaml first."
echo "Start it with: sudo systemctl enable --now snapcube"
echo "Then open http://localhost:8642"
