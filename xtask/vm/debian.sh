# shellcheck shell=bash
# Debian's packages for a guest. They are downloaded and unpacked, never installed.
# Source this with `series` set. It reads VM_ARCH, VM_FLAVOUR and VM_CACHE.

die() { echo "${0##*/}: $*" >&2; exit 125; }

arch=${VM_ARCH:-amd64}
cache=$(realpath -m "${VM_CACHE:-$HOME/.cache/stackpulse/vm}")
case ${series?} in 5.10 | 6.1) meta=linux-image- ;; 6.12) meta=linux-image-6.12- ;; *) die "unknown series $series" ;; esac
case ${VM_FLAVOUR:-cloud} in
cloud) meta+=cloud-$arch ;;
generic) meta+=$arch ;;
16k) meta+=$arch-16k ;;
*) die "unknown flavour $VM_FLAVOUR" ;;
esac
mkdir -p "$cache"

# use_apt ARCH: sets `apt` to the options for that architecture's packages. Another architecture or
# suite has an apt state of its own, so that the host's does not change.
use_apt() {
    apt=(-o "APT::Sandbox::User=$(id -un)")
    [ "$1" = arm64 ] || [ "$series" = 5.10 ] || return 0
    local state=$cache/apt-$1 from='deb [check-valid-until=no] http://deb.debian.org'
    if [ "$series" = 5.10 ]; then
        state=$cache/apt-bullseye-$1
        apt+=(-o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-)
    fi
    apt+=(-o "APT::Architecture=$1" -o "APT::Architectures=$1" -o "Dir::State=$state"
          -o "Dir::State::status=$state/status" -o "Dir::Cache=$state/cache")
    (
        flock 9
        [ ! -e "$state/status.ok" ] || exit 0
        mkdir -p "$state"/{lists/partial,cache/archives/partial}; : >"$state/status"
        # Only 5.10 itself is Debian 11's: its packages have names of their own, and of any other apt takes the newest.
        printf '%s main\n' "$from/debian bookworm" "$from/debian-security "{bookworm,bullseye}-security >"$state/sources.list"
        apt-get "${apt[@]}" -qq update >&2 && : >"$state/status.ok"
    ) 9>"$state.lock"
}
use_apt "$arch"
[ "$series" != 5.10 ] || meta+=/bullseye-security

# The release that the meta-package stands for. Versioned packages go away, so it is asked each time.
release=$(apt-cache "${apt[@]}" depends "$meta" | sed -n 's/.*Depends: linux-image-//p' | head -n 1)
[ -n "$release" ] || die "apt does not know $meta; the guests need Debian 12, and apt-get update"

# unpack DEST PACKAGE...: with `only` set, just the paths that match its patterns.
unpack() {
    local dest=$1 debs deb; shift
    mkdir -p "$dest"; debs=$(mktemp -d "$cache/debs.XXXXXX")
    (cd "$debs" && apt-get "${apt[@]}" -qq download "$@") || { rm -r "$debs"; die "cannot download $*"; }
    for deb in "$debs"/*.deb; do
        dpkg-deb --fsys-tarfile "$deb" | tar -x -C "$dest" --no-same-owner --keep-directory-symlink --wildcards ${only+"${only[@]}"}
    done
    rm -r "$debs"
}

# once DIR FUNCTION: has FUNCTION fill DIR, unless an earlier run has finished that.
once() {
    exec 9>"$1.lock"; flock 9
    if [ ! -e "$1/done" ]; then
        echo "setting up $1" >&2
        rm -rf "$1"; mkdir -p "$1"; "$2" "$1"; : >"$1/done"
    fi
    exec 9>&-
}
