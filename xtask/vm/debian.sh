# shellcheck shell=bash
# Debian's packages for a guest. They are downloaded and unpacked, never installed.
# Source this with `series` set. It reads VM_ARCH, VM_FLAVOUR and VM_CACHE.

die() { echo "${0##*/}: $*" >&2; exit 125; }

arch=${VM_ARCH:-amd64}
cache=$(realpath -m "${VM_CACHE:-$HOME/.cache/stackpulse/vm}")
case ${series?} in 6.1) meta=linux-image- ;; 6.12) meta=linux-image-6.12- ;; *) die "unknown series $series" ;; esac
case ${VM_FLAVOUR:-cloud} in
cloud) meta+=cloud-$arch ;;
generic) meta+=$arch ;;
16k) meta+=$arch-16k ;;
*) die "unknown flavour $VM_FLAVOUR" ;;
esac
mkdir -p "$cache"

# The other architecture has an apt state of its own, so that dpkg's does not change.
apt=(-o "APT::Sandbox::User=$(id -un)")
if [ "$arch" = arm64 ]; then
    state=$cache/apt-arm64
    apt+=(-o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State=$state"
          -o "Dir::State::status=$state/status" -o "Dir::Cache=$state/cache")
    (
        flock 9
        [ ! -e "$state/status.ok" ] || exit 0
        mkdir -p "$state"/{lists/partial,cache/archives/partial}; : >"$state/status"
        apt-get "${apt[@]}" -qq update >&2 && : >"$state/status.ok"
    ) 9>"$state.lock"
fi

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
