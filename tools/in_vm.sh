#!/usr/bin/env bash
# Runs a command as root on Debian's kernel, which has cgroup v2 and Yama: `in_vm.sh COMMAND...`.
# The guest is emulated and has no network. It gets this machine's files, environment and current folder, and whatever
# it writes is lost. It needs Debian and qemu-system-x86. PTRACE_SCOPE sets Yama's scope, and CPU qemu's model.
set -euo pipefail
: "${1:?Usage: $0 COMMAND...}"
cache=${XDG_CACHE_HOME:-$HOME/.cache}/leakhunt-vm
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [[ ! -d $cache ]]; then
    kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends:/ { print $2; exit }')
    (cd "$work" && apt-get download -qq "$kernel" busybox-static)
    for package in "$work"/*.deb; do dpkg-deb --extract "$package" "$work/unpacked"; done
    mkdir -p "$work/cache/root" "${cache%/*}"
    cp "$work"/unpacked/boot/vmlinuz-* "$work/cache/kernel"
    (cd "$work/unpacked" && cp -r --parents bin/busybox \
        lib/modules/*/kernel/{drivers/virtio,net/9p,fs/{9p,netfs,fscache,overlayfs}} "$work/cache/root")
    mv "$work/cache" "$cache"
fi

cp -r "$cache/root" "$work/root"
{ export -p; printf 'cd %q && exec' "$PWD"; printf ' %q' "$@"; } >"$work/root/command"
cat >"$work/root/init" <<'INIT'
#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
mkdir /proc /host /changes /new
mount -t proc proc /proc
depmod
modprobe -a virtio_pci 9pnet_virtio 9p overlay
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t tmpfs tmpfs /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work overlay /new
mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
echo +memory +pids >/new/sys/fs/cgroup/cgroup.subtree_control
mount -t devtmpfs devtmpfs /new/dev
mkdir /new/dev/shm
mount -t tmpfs tmpfs /new/dev/shm
ln -s /proc/self/fd /new/dev/fd
ip link set lo up
chmod o+x /new/root # so that an ordinary user can run an interpreter that is installed there
cp /command /new/dev/command
# When this shell ends the kernel panics, which ends qemu. stty waits until a port has sent everything.
exec switch_root /new /bin/bash -c '
    stty -F /dev/ttyS1 raw
    bash /dev/command </dev/null 2>&1 | cat >/dev/ttyS1
    printf %d "$PIPESTATUS" >/dev/ttyS2
    stty -F /dev/ttyS1 raw; stty -F /dev/ttyS2 raw'
INIT
chmod +x "$work/root/init"
(cd "$work/root" && find . | bin/busybox cpio -o -H newc >../initramfs 2>/dev/null)

qemu-system-x86_64 -accel tcg -cpu "${CPU:-max}" -smp 1 -m 3G -nodefaults -display none -no-reboot \
    -kernel "$cache/kernel" -initrd "$work/initramfs" \
    -append "console=ttyS0 quiet panic=-1 mitigations=off sysctl.kernel.yama.ptrace_scope=${PTRACE_SCOPE:-1}" \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    -serial "file:$work/console" -serial stdio -serial "file:$work/status" </dev/null
if [[ ! -s $work/status ]]; then
    cat "$work/console" >&2
    exit 125
fi
exit "$(<"$work/status")"
