#!/bin/sh
# The package's postinst, prerm and postrm. The service is neither enabled nor started by an
# installation, and its history and its user outlast even a purge.
set -e
step=${DPKG_MAINTSCRIPT_NAME:-}/$1
if [ "$step" = postinst/configure ] && command -v systemd-sysusers >/dev/null; then
    # A running service of an earlier package has a dynamic user of the same name, which does not last.
    SYSTEMD_NSS_DYNAMIC_BYPASS=1 systemd-sysusers ${DPKG_ROOT:+--root="$DPKG_ROOT"} stackpulse.conf
fi
[ -d /run/systemd/system ] && [ -z "${DPKG_ROOT:-}" ] || exit 0
case $step in
postinst/configure)
    systemctl daemon-reload || true
    systemctl try-restart stackpulse.service || true
    ;;
prerm/remove)
    systemctl disable --now stackpulse.service || true
    ;;
postrm/remove)
    systemctl daemon-reload || true
    ;;
esac
