#!/bin/sh
# The package's postinst and prerm. The service is neither enabled nor started by an installation.
set -e
[ -d /run/systemd/system ] && [ -z "${DPKG_ROOT:-}" ] || exit 0
case $1 in
configure)
    systemctl daemon-reload || true
    systemctl try-restart stackpulse.service || true
    ;;
remove)
    systemctl disable --now stackpulse.service || true
    ;;
esac
