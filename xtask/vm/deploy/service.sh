#!/bin/bash
# The package's service, from its installation to its removal, with no sysctl changed.
# shellcheck source=xtask/vm/deploy/common.sh
. "$(dirname "$0")/common.sh"

main_pid() { systemctl show --value -p MainPID stackpulse; }
spools() { find $history/ -name '*.spool' | sort; }
is_replaced() { [ "$(main_pid)" != "$1" ] && systemctl -q is-active stackpulse; }
has_more_spools() { [ "$(spools | wc -l)" -gt "$1" ]; }

# Runs a program as a service of another user until the agent has recorded it.
record() { # UNIT [PROGRAM PATTERN [PROPERTY]]
    systemd-run -q --unit "$1" --uid nobody -p PrivateTmp=yes -p "${4:-CPUAffinity=0}" \
        --working-directory /tmp "/opt/${2:-static}" 600
    wait_until has_stack "${3:-$whole}" --where "unit=$1.service"
    systemctl stop "$1"
}

# No thread or worker has CAP_SYS_ADMIN, which is bit 21, or can get it back.
holds_no_admin() {
    local tid set
    while read -r tid; do
        set=$(sed -n 's/^CapPrm:\t//p' "/proc/$tid/status") || continue
        [ $((0x$set >> 21 & 1)) = 0 ]
    done </sys/fs/cgroup/system.slice/stackpulse.service/cgroup.threads
    grep -q '^NoNewPrivs:.1' "/proc/$(main_pid)/status"
}

override() { # LINE...
    mkdir -p /run/systemd/system/stackpulse.service.d
    printf '%s\n' '[Service]' "$@" >/run/systemd/system/stackpulse.service.d/test.conf
    systemctl daemon-reload
}

step install
[ "$(cat /proc/sys/kernel/perf_event_paranoid)" = 3 ]
install static jit-perf-map /opt
dpkg --install first.deb >/dev/null
systemd-analyze verify --recursive-errors=no --man=no stackpulse.service
[ "$(systemctl is-active stackpulse || :)" = inactive ]

step start
systemctl -q enable --now stackpulse
[ "$(stat -c %U "/proc/$(main_pid)")" = stackpulse ]
holds_no_admin
record started
stackpulse-user report $history --where unit=started.service | grep leaf

step "a perf map in another service's /tmp"
record generated jit-perf-map 'main;outer;jit:entry;jit:hot loop'

step reload
pid=$(main_pid) count=$(spools | wc -l)
systemctl reload stackpulse
wait_until has_more_spools "$count"
[ "$(main_pid)" = "$pid" ]

step "a new CPU"
echo 1 >/sys/devices/system/cpu/cpu1/online
wait_until is_replaced "$pid"
record second-cpu static "$whole" CPUAffinity=1
echo 0 >/sys/devices/system/cpu/cpu1/online

step "doctor, with the unit's capabilities and with too few"
stackpulse-user doctor | grep '^ok *service'
override AmbientCapabilities= 'AmbientCapabilities=CAP_BPF CAP_PERFMON'
{ stackpulse-user doctor || :; } | grep '^FAILED *service.*CAP_SYS_ADMIN'

step "restart, as the dynamic user of earlier packages"
systemctl stop stackpulse
userdel stackpulse
override User= DynamicUser=yes
systemctl start stackpulse
getent passwd stackpulse | grep Dynamic
[ -L $history ]
record restarted

step upgrade
rm -r /run/systemd/system/stackpulse.service.d
echo 'frequency = 29' >>/etc/stackpulse/agent.toml
pid=$(main_pid)
dpkg --install second.deb >/dev/null
is_replaced "$pid"
record upgraded
journalctl -u stackpulse | grep 'at 29 Hz'

step removal
dpkg --purge stackpulse >/dev/null
[ ! -e /sys/fs/cgroup/system.slice/stackpulse.service ]
[ -z "$(find /etc/systemd -name 'stackpulse*')" ]
for unit in started generated second-cpu restarted upgraded; do
    has_stack . --where "unit=$unit.service"
done
[ "$(cat /proc/sys/kernel/perf_event_paranoid)" = 3 ]
