# shellcheck shell=bash
# For the tests that `cargo xtask package --check` runs in a guest with systemd.
set -Eeuo pipefail
trap 'echo "FAILED: line $LINENO: $BASH_COMMAND" >&2; journalctl -n 40 --no-pager >&2' ERR

history=/var/lib/stackpulse
# shellcheck disable=SC2034 # The tests use it.
whole='_start;.*main;outer;middle;leaf'

step() { echo "[$SECONDS s] $*"; }

wait_until() { # COMMAND...
    local end=$((SECONDS + 120))
    until "$@"; do
        [ $SECONDS -lt $end ] || { echo "this never held: $*" >&2; return 1; }
        sleep 1
    done
}

# Whether the history has a stack that matches. The package may be gone, so this is the image's program.
has_stack() { # PATTERN [FILTER...]
    local folded
    folded=$(agent/rootfs/usr/bin/stackpulse-user export "$history" --format folded "${@:2}" 2>/dev/null) || return
    grep -Eq "$1" <<<"$folded"
}
