#!/bin/bash
# Runs a command on another Debian release, and so with that release's Slurm, MPI and Python.
# Needs root, mmdebstrap and rsync.
#
#   debian-root.sh SUITE COMMAND...
#
# The release is installed once, into /var/tmp/hpctune-SUITE; delete that folder to update it.
# The command runs there in a copy of this checkout, which keeps its own .venv.
set -euo pipefail
suite=${1:?usage: $0 SUITE COMMAND...}
shift
root=/var/tmp/hpctune-$suite
checkout=$(realpath "$(dirname "$0")/../..")
packages=(
  slurmctld slurmd slurm-client slurmdbd libslurm-dev munge mariadb-server
  openmpi-bin libpmix-dev hpcc libopenblas0-openmp
  python3-venv make gcc libc6-dev binutils
  iproute2 util-linux mount procps hostname passwd bindfs
)

install_release() {
  rm -rf --one-file-system "$root"
  # This machine's keyring may be too old for a newer release's latest signatures.
  mmdebstrap --quiet --variant=apt --include="${packages[*]}" --dpkgopt=force-unsafe-io \
    --aptopt='Acquire::Check-Valid-Until "false"' --aptopt='Acquire::Check-Date "false"' \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg "$suite" "$root"
  # With the newer client library, slurmdbd's first query fails. Debian 12's works.
  (cd "$root/tmp" && apt-get download -qq libmariadb3 && dpkg -x libmariadb3_*.deb "$root/opt/mariadb")
  echo "${packages[*]}" >"$root/packages"
}

[ "$(cat "$root/packages" 2>/dev/null)" = "${packages[*]}" ] || install_release
# So that pip finds and trusts what it does on this machine.
for file in /etc/{resolv.conf,hosts,ssl/certs/ca-certificates.crt}; do
  rsync --archive --copy-links --mkpath "$file" "$root$file"
done
# The linters may be writing their caches, and rsync fails if a file vanishes.
rsync --archive --delete --mkpath --exclude={.git,.venv,build,__pycache__,'.*_cache'} \
  --exclude={'*.so',hpctune_guard,hpctune_confine,'*.egg-info'} \
  "$checkout/" "$root/checkouts$checkout/"
"$checkout/tests/cluster/with-apptainer.sh" true # installs it, to be mounted at the same path

# Not chroot, under which a process can make no user namespace, as containers do.
exec unshare --mount --propagation private bash -ec '
  mount --bind "$0" "$0"
  for folder in /proc /sys /dev /var/tmp/hpctune-apptainer; do
    [ ! -d $folder ] || mount --rbind --mkdir $folder "$0$folder"
  done
  mkdir -p "$0/.host"
  cd "$0"
  pivot_root . .host
  export PATH=/usr/sbin:/usr/bin PYTHON=python3 LANG=C.UTF-8 TMPDIR=/tmp
  hash -r
  umount --lazy /.host
  cd "/checkouts$1"
  shift
  exec tests/cluster/with-apptainer.sh "$@"' "$root" "$checkout" "$@"
