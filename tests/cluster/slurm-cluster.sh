#!/bin/bash
# A real Slurm cluster of two nodes, n1 and n2, on this machine. Needs root.
#
#   slurm-cluster.sh DIR up | down | run COMMAND...
#
# It has a network namespace to itself, so it meets no other Slurm and no outside network, and
# its commands work only through `run`. Keep DIR short: it holds a socket. `up` adds
# $MORE_SETTINGS to slurm.conf.
set -eu
dir=$1 action=$2
shift 2
export SLURM_CONF=$dir/slurm.conf PATH=$PATH:/usr/sbin
nodes=(n1 n2)

inside() { nsenter --target "$(cat "$dir/network.pid")" --net "$@"; }

within() { # SECONDS COMMAND...
  local deadline=$((SECONDS + $1))
  shift
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.05
  done
}

has_own_network() { [ "$(readlink "/proc/$1/ns/net")" != "$(readlink /proc/$$/ns/net)" ]; }
all_idle() { [ "$(inside sinfo -hN -p main -o %t 2>/dev/null | grep -cx idle)" = ${#nodes[@]} ]; }
no_jobs() { [ -z "$(inside timeout 5 squeue -h 2>/dev/null)" ]; }
has_ended() { ! grep -qs '^State:.[^Z]' "/proc/$1/status"; }

start_network() {
  setsid unshare --net sleep infinity </dev/null &>/dev/null &
  echo $! >"$dir/network.pid"
  within 10 has_own_network $!
  # Slurm's name lookup and Open MPI both need an interface besides loopback.
  inside ip -batch - <<END
link set lo up
link add v0 type veth peer name v1
address add 10.254.0.1/24 dev v0
link set v0 up
link set v1 up
END
}

write_configuration() {
  cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$dir/munge.sock
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/%n
TmpFS=$dir/%n
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd-%n.pid
SlurmctldLogFile=$dir/slurmctld.log
SlurmdLogFile=$dir/slurmd-%n.log
PlugStackConfig=$dir/plugstack.conf
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
KillWait=10
MailProg=/bin/true
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
${MORE_SETTINGS:-}
NodeName=n[1-2] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[17001-17002] Sockets=1 CoresPerSocket=2 ThreadsPerCore=1 RealMemory=4000
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP GraceTime=60
PartitionName=urgent Nodes=ALL MaxTime=INFINITE State=UP PriorityTier=2
END
  touch "$dir/plugstack.conf"
  # An ordinary user with no home. --export=NONE logs the user in, which takes a shell.
  sed '/^nobody:/s|[^:]*$|/bin/bash|' /etc/passwd >"$dir/passwd"
  { cat /etc/hosts; printf '127.0.0.1 %s\n' "${nodes[@]}"; } >"$dir/hosts"
}

case $action in
up)
  mkdir -p "$dir/state" "${nodes[@]/#/$dir/}"
  chmod 755 "$dir"
  start_network
  write_configuration
  mungekey --create --force --keyfile "$dir/munge.key"
  munged --socket="$dir/munge.sock" --key-file="$dir/munge.key" --pid-file="$dir/munged.pid" \
    --log-file="$dir/munged.log" --seed-file="$dir/munged.seed"
  inside slurmctld -c
  for node in "${nodes[@]}"; do
    # A host name and a /dev/shm for each node, or MPI takes the two for one.
    inside unshare --uts --mount sh -ec 'hostname "$1"; mount --bind "$2/hosts" /etc/hosts
      mount --bind "$2/passwd" /etc/passwd; mount -t tmpfs shm /dev/shm
      exec slurmd -N "$1"' sh "$node" "$dir"
  done
  within 30 all_idle || { tail "$dir"/*.log >&2; exit 1; }
  ;;
down)
  if [ -f "$dir/slurmctld.pid" ]; then
    for partition in main urgent; do inside timeout 5 scancel -p $partition || true; done
    within 20 no_jobs || true
  fi
  for file in "$dir"/slurmd-*.pid "$dir"/{slurmctld,munged,network}.pid; do
    pid=$(cat "$file" 2>/dev/null) || continue
    kill "$pid" 2>/dev/null || true
    within 10 has_ended "$pid" || kill -KILL "$pid"
    rm -f "$file"
  done
  ;;
run) exec nsenter --target "$(cat "$dir/network.pid")" --net "$@" ;;
*)
  echo "usage: $0 DIR up | down | run COMMAND..." >&2
  exit 2
  ;;
esac
