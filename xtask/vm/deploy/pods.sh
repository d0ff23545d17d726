#!/bin/bash
# The image as the DaemonSet runs it, beside two pods with one program.
# shellcheck source=xtask/vm/deploy/common.sh
. "$(dirname "$0")/common.sh"

# The link comes after the start, as the kubelet's does.
start_pod() { # POD_NAMESPACE_CONTAINER
    local id
    id=$(sha256sum <<<"$1" | cut -c1-64)
    install -D static "$1/rootfs/run"
    cat >"$1/config.json" <<END
{
  "ociVersion": "1.0.2",
  "root": { "path": "rootfs" },
  "process": { "args": ["/run", "600"], "cwd": "/", "user": { "uid": 1000, "gid": 1000 } },
  "mounts": [{ "type": "proc", "source": "proc", "destination": "/proc" }],
  "linux": {
    "namespaces": [{ "type": "pid" }, { "type": "mount" }, { "type": "cgroup" }],
    "cgroupsPath": "/kubepods/besteffort/pod$(cat /proc/sys/kernel/random/uuid)/$id"
  }
}
END
    runc run --detach --bundle "$1" "$1" >/dev/null
    ln -s /var/log/pods/0.log "/var/log/containers/$1-$id.log"
}

# The pod's network has nothing but loopback.
is_ready() {
    local ask='exec 3<>/dev/tcp/127.0.0.1/9464 && printf "GET /healthz HTTP/1.0\r\n\r\n" >&3 && cat <&3'
    [[ $(nsenter --net --target "$(cat agent.pid)" bash -c "$ask" 2>/dev/null) == HTTP/1.?\ 200* ]]
}

has_stopped() { [[ $(runc state agent) == *'"stopped"'* ]]; }

step "the image"
mkdir -p $history /var/log/containers
runc run --detach --pid-file agent.pid --bundle agent agent
wait_until is_ready

step "two pods"
start_pod cart-7d9f8b6c5d-x2k4q_shop_app
start_pod ledger-0_bank_server
wait_until has_stack "$whole" --where namespace=shop --where service=cart --where container_name=app
wait_until has_stack "$whole" --where namespace=bank --where service=ledger --where pod=ledger-0
runc delete --force cart-7d9f8b6c5d-x2k4q_shop_app
runc delete --force ledger-0_bank_server

step "a report from within"
runc exec agent stackpulse-user report $history --where host=node-1 --process run --by label:workload >rows
grep cart rows
grep ledger rows
runc kill agent TERM
wait_until has_stopped
step passed
