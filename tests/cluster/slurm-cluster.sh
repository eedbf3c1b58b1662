#!/bin/bash
# A real Slurm cluster of the nodes n1, n2, ... on this machine. Needs root.
#
#   slurm-cluster.sh DIR up | down | run COMMAND...
#   slurm-cluster.sh DIR signal-node NODE SIGNAL | start-node NODE
#
# It has a network namespace to itself, so it meets no other Slurm and no outside network, and
# its commands work only through `run`. Keep DIR short: it holds sockets.
#
# Each node has two stand-in GPUs, and memory is allocated like CPUs. `up` reads:
#   CLUSTER_FEATURES  any of "cgroups" (version 1; they confine cores and GPUs) and "accounting"
#   NODES             how many; two by default
#   TOPOLOGY          of a node. CPUs that this machine lacks are only counted, not bound
#   GPU_TYPES         two names, if the GPUs are to have types
#   MORE_SETTINGS     further lines for slurm.conf
set -eu
dir=$1 action=$2
shift 2
export SLURM_CONF=$dir/slurm.conf PATH=$PATH:/usr/sbin
count=$(cat "$dir/nodes" 2>/dev/null || echo "${NODES:-2}")
mapfile -t nodes < <(seq -f n%g "$count")
controllers=(freezer devices cpuset)

inside() { nsenter --target "$(cat "$dir/network.pid")" --net "$@"; }
has() { grep -qw "$1" "$dir/features"; }

within() { # SECONDS COMMAND...
  local deadline=$((SECONDS + $1))
  shift
  until "$@"; do
    ((SECONDS < deadline)) || { echo "waited in vain for: $*" >&2; return 1; }
    sleep 0.05
  done
}

quietly() { "$@" &>/dev/null; }
has_own_network() { [ "$(readlink "/proc/$1/ns/net")" != "$(readlink /proc/$$/ns/net)" ]; }
all_idle() { [ "$(inside sinfo -hN -p main -o %t 2>/dev/null | grep -cx idle)" = ${#nodes[@]} ]; }
has_ended() { ! grep -qs '^State:.[^Z]' "/proc/$1/status"; }
cgroup_of() { echo "/sys/fs/cgroup/$1/${dir##*/}"; }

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
  local tracking=linuxproc tasks=task/affinity
  if has cgroups; then
    tracking=cgroup tasks=task/cgroup,task/affinity
    printf '%s\n' CgroupPlugin=cgroup/v1 ConstrainCores=yes ConstrainDevices=yes >"$dir/cgroup.conf"
  elif [[ $(slurmd -V) != *" 22."* ]]; then
    echo CgroupPlugin=disabled >"$dir/cgroup.conf"
  fi
  [ -z "${TOPOLOGY:-}" ] || tasks=task/none
  # No driver has this major number, so opening one says "No such device" where it is permitted.
  local types gres=gpu:2
  read -ra types <<<"${GPU_TYPES:-}"
  for gpu in 0 1; do
    mknod -m 666 "$dir/gpu$gpu" c 240 $gpu
    echo "Name=gpu ${types:+Type=${types[gpu]}} File=$dir/gpu$gpu Flags=nvidia_gpu_env"
  done >"$dir/gres.conf"
  [ -z "${types:-}" ] || gres=gpu:${types[0]}:1,gpu:${types[1]}:1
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
ProctrackType=proctrack/$tracking
TaskPlugin=$tasks
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=400
GresTypes=gpu
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
KillWait=10
MailProg=/bin/true
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
$(! has cgroups || echo PrologFlags=Contain)
${MORE_SETTINGS:-}
NodeName=n[1-$count] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[17001-$((17000 + count))] ${TOPOLOGY:-Sockets=1 CoresPerSocket=2 ThreadsPerCore=1} RealMemory=4000 Gres=$gres
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP GraceTime=60
PartitionName=urgent Nodes=ALL MaxTime=INFINITE State=UP PriorityTier=2
END
  touch "$dir/plugstack.conf"
  # An ordinary user with no home. --export=NONE logs the user in, which takes a shell.
  sed '/^nobody:/s|[^:]*$|/bin/bash|' /etc/passwd >"$dir/passwd"
  { cat /etc/hosts; printf '127.0.0.1 %s\n' "${nodes[@]}" "$(hostname)"; } >"$dir/hosts"
}

# slurmctld stalls on a name that it cannot resolve.
with_node_names() {
  inside unshare --mount sh -ec 'mount --bind "$0/hosts" /etc/hosts; exec "$@"' "$dir" "$@"
}

start_accounting() {
  local database=(--no-defaults --user=root --datadir="$dir/db" --innodb-flush-log-at-trx-commit=0)
  database+=(--tmpdir="$dir") # at its start, a server deletes the others' temporary tables
  mkdir "$dir/db" # with --skip-grant-tables, an empty folder is database enough
  inside setsid mariadbd "${database[@]}" --socket="$dir/db.sock" --pid-file="$dir/db.pid" \
    --bind-address=127.0.0.1 --skip-grant-tables --debug-no-sync --innodb-log-file-size=8M \
    </dev/null &>"$dir/db.log" &
  within 30 quietly mariadb-admin --no-defaults -S "$dir/db.sock" ping
  (umask 077 && cat >"$dir/slurmdbd.conf") <<END
AuthInfo=socket=$dir/munge.sock
DbdHost=localhost
DbdAddr=127.0.0.1
SlurmUser=root
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
LogFile=$dir/slurmdbd.log
PidFile=$dir/slurmdbd.pid
END
  cat >>"$SLURM_CONF" <<END
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass=$dir/munge.sock
JobAcctGatherType=jobacct_gather/linux
END
  # debian-root.sh says why.
  with_node_names env LD_LIBRARY_PATH="/opt/mariadb/usr/lib/$(gcc -dumpmachine)" slurmdbd
  within 60 quietly inside sacctmgr -n list cluster
}

# Each cluster has cgroups of its own, since all of them number their jobs from 1.
make_cgroups() {
  for controller in "${controllers[@]}"; do mkdir "$(cgroup_of "$controller")"; done
  for file in cpuset.cpus cpuset.mems; do
    cat "/sys/fs/cgroup/cpuset/$file" >"$(cgroup_of cpuset)/$file"
  done
}

# In the node's own namespaces: MPI takes two nodes with one host name or /dev/shm for one.
become_node() {
  hostname "$1"
  mount --bind "$dir/passwd" /etc/passwd
  mount -t tmpfs shm /dev/shm
  setsid sleep infinity </dev/null &>/dev/null & # names the namespace, even without a slurmd
  echo $! >"$dir/$1.pid"
  if has cgroups; then
    for controller in "${controllers[@]}"; do
      echo $$ >"$(cgroup_of "$controller")/cgroup.procs"
      mount --bind "$(cgroup_of "$controller")" "/sys/fs/cgroup/$controller"
    done
  fi
  exec unshare --cgroup slurmd -N "$1"
}

start_node() { with_node_names unshare --uts "$0" "$dir" become-node "$1"; }

# Its slurmd, and all that it has started.
signal_node() {
  local namespace
  [ -f "$dir/$1.pid" ] || return 0
  namespace=$(readlink "/proc/$(cat "$dir/$1.pid")/ns/uts")
  # Stopped first, so that none is started meanwhile. And the youngest first: the kernel wakes a
  # stopped orphan, and srun's child would then cancel its step, as no crashed node can.
  for signal in STOP STOP "$2"; do
    find /proc/[0-9]*/ns/uts -lname "${namespace//[][]/?}" 2>/dev/null | cut -d/ -f3 |
      xargs -r ps -o pid= --sort=-start_time,-pid | xargs -r kill -s "$signal" 2>/dev/null || true
  done
  [ "$2" != KILL ] || rm -f "$dir/$1.pid" "$dir/slurmd-$1.pid"
}

case $action in
up)
  mkdir -p "$dir/state" "${nodes[@]/#/$dir/}"
  chmod 755 "$dir"
  trap '[ $? = 0 ] || tail "$dir"/*.log >&2' EXIT
  echo "${CLUSTER_FEATURES:-}" >"$dir/features"
  echo "$count" >"$dir/nodes"
  start_network
  write_configuration
  mungekey --create --force --keyfile "$dir/munge.key"
  munged --socket="$dir/munge.sock" --key-file="$dir/munge.key" --pid-file="$dir/munged.pid" \
    --log-file="$dir/munged.log" --seed-file="$dir/munged.seed"
  ! has accounting || start_accounting
  ! has cgroups || make_cgroups
  with_node_names slurmctld -c -i
  for node in "${nodes[@]}"; do start_node "$node"; done
  within 30 all_idle
  ;;
down)
  # All is killed outright, since nothing of it is kept.
  for node in "${nodes[@]}"; do signal_node "$node" KILL; done
  for file in "$dir"/{slurmctld,slurmdbd,db,munged,network}.pid; do
    pid=$(cat "$file" 2>/dev/null) || continue
    kill -KILL "$pid" 2>/dev/null || true
    within 10 has_ended "$pid"
    rm -f "$file"
  done
  if has cgroups; then
    for controller in "${controllers[@]}"; do
      within 10 quietly find "$(cgroup_of "$controller")" -depth -type d -delete || true
    done
  fi
  ;;
run) exec nsenter --target "$(cat "$dir/network.pid")" --net "$@" ;;
signal-node) signal_node "$@" ;;
start-node) start_node "$1" ;;
become-node) become_node "$1" ;;
*)
  sed -n '2,15s/^# \?//p' "$0" >&2
  exit 2
  ;;
esac
