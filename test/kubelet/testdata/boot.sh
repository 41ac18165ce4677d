#!/usr/bin/env bash
# Usage: boot.sh CONFIG_DIRECTORY KUBELET [FLAG...]
#
# The first process of a node, in new mount, UTS, IPC, cgroup and PID
# namespaces. Its end takes every container and mount with it.
set -euo pipefail
if (($$ != 1)); then
  echo "boot.sh: only for the first process of new namespaces" >&2
  exit 1
fi
cd "$1"
shift

# Without --no-mtab, mount would first make a directory in the machine's /run.
for directory in /run /var/lib /var/log; do mount --no-mtab -t tmpfs -o mode=755 tmpfs "$directory"; done

# Mounted afresh, /sys shows the node's devices and has its cgroups at the root.
cgroup_type=$(stat --file-system --format=%T /sys/fs/cgroup)
hierarchies=$(awk '$2 ~ "^/sys/fs/cgroup/" { print $2, $3, $4 }' /proc/mounts)
umount --lazy /sys
mount -t sysfs sysfs /sys
if [[ $cgroup_type == cgroup2fs ]]; then
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  # A cgroup that passes controllers down may hold no process.
  mkdir /sys/fs/cgroup/init
  echo 1 >/sys/fs/cgroup/init/cgroup.procs
  sed 's/[^ ]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
else
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r path type options; do
    mkdir "$path"
    mount -t "$type" -o "$(sed -E 's/,release_agent=[^,]*//' <<<"$options")" "$type" "$path"
    # As systemd links cpu and cpuacct to cpu,cpuacct.
    if [[ $path == *,* ]]; then
      IFS=, read -ra controllers <<<"${path##*/}"
      for controller in "${controllers[@]}"; do ln -s "$path" "/sys/fs/cgroup/$controller"; done
    fi
  done <<<"$hierarchies"
fi

# A pod on the host network gets a copy of this.
mount --bind hosts /etc/hosts

# The kubelet insists on these machine-wide settings. Show it copies instead.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  copy=$(mktemp -p /run)
  echo "${setting#*=}" >"$copy"
  mount --bind "$copy" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

containerd --config containerd.toml &
until ctr version &>/dev/null; do
  kill -0 $!
  sleep 0.1
done
for image in images/*; do ctr --namespace k8s.io images import "$image"; done
"$@" &
wait -n
