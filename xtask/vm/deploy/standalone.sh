#!/bin/bash
# The static program in a root that has no C library, and name services that it must not load.
# shellcheck source=xtask/vm/deploy/common.sh
. "$(dirname "$0")/common.sh"

step "a foreign system"
mkdir -p foreign/{dev,etc,home,proc,sys,tmp}
for folder in dev proc sys; do mount --rbind /$folder foreign/$folder; done
install standalone static foreign
printf '%s: foreign [UNAVAIL=return] files\n' passwd group hosts >foreign/etc/nsswitch.conf
echo 'ann:x:1000:1000::/home:/static' >foreign/etc/passwd
echo 'wheel:x:10:ann' >foreign/etc/group

step "a command under sudo"
SUDO_UID=1000 SUDO_GID=1000 chroot foreign /standalone -o /tmp/run.spool -- /static 600 &
has_own_groups() { grep -qsP '^Groups:\t10 1000 ?$' /proc/[0-9]*/status; }
is_whole() { grep -Eq "$whole" < <(chroot foreign /standalone export /tmp/run.spool --format folded 2>/dev/null); }
wait_until has_own_groups
wait_until is_whole
kill $!
wait $! || [ $? = 143 ]
step passed
