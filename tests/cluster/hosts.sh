#!/usr/bin/env bash
# hosts.sh COMMAND...: runs the command on the first of three hosts, alder, birch and cedar, which are network
# namespaces with their own host names. mpirun reaches them over TCP, and has two slots on each unless told otherwise.
# `hosts.sh --cut HOST`, from within the command, silently drops all that the host sends or is sent.
# Everything is private to the command and goes when it ends. The status is 77 where namespaces cannot be made.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
self=$(realpath "$0")
hosts=(alder birch cedar)
subnet=192.0.2
private=(unshare --net --mount --uts --pid --mount-proc --fork --kill-child)
((EUID == 0)) || private+=(--map-root-user)

build_network() {
    mount -t tmpfs none /run
    ip link add switch type bridge
    ip link set switch up
    echo "127.0.0.1 localhost" >/run/hosts
    local number=0 host
    for host in "${hosts[@]}"; do
        number=$((number + 1))
        ip netns add "$host"
        ip link add "$host" type veth peer name cable netns "$host"
        ip link set "$host" master switch up
        ip -n "$host" address add "$subnet.$number/24" dev cable
        ip -n "$host" link set cable up
        ip -n "$host" link set lo up
        echo "$subnet.$number $host" >>/run/hosts
        echo "$host slots=2" >>/run/hostfile
    done
    mount --bind /run/hosts /etc/hosts
    ln -s "$self" /run/hosts.sh
}

on_host() {
    # shellcheck disable=SC2016
    exec nsenter --net="/run/netns/$1" unshare --uts sh -c 'hostname "$0" && exec "$@"' "$@"
}

case $1 in
--cut)
    exec nsenter --net=/proc/1/ns/net ip link set "$2" nomaster
    ;;
--shell) # What ssh does for mpirun.
    on_host "$2" sh -c "${*:3}"
    ;;
--inside)
    build_network
    export OMPI_MCA_plm_rsh_agent="/run/hosts.sh --shell" OMPI_MCA_orte_default_hostfile=/run/hostfile
    export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp OMPI_MCA_mpi_yield_when_idle=1
    export OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_rtc=^hwloc # The hosts share their cores.
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    (on_host "${hosts[0]}" "${@:2}") || exit
    ;;
*)
    if ! "${private[@]}" sh -c 'ip link add switch type bridge && ip link add one type veth' 2>/dev/null; then
        echo "skipped: network namespaces cannot be made here" >&2
        exit 77
    fi
    exec "${private[@]}" "$self" --inside "$@"
    ;;
esac
