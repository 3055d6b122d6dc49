#!/usr/bin/env bash
# Runs a command as root on Debian's kernel, which has cgroup v2 and Yama: `in_vm.sh COMMAND...`.
# The guest is emulated and has no network. It gets this machine's files, environment and current folder, and whatever
# it writes is lost. It needs Debian, cpio and qemu-system-x86.
# PTRACE_SCOPE sets Yama's scope, and CPU qemu's model.
# With AARCH64_ROOT, a folder from aarch64_guest.sh, the guest is aarch64, has those files, and starts in /project.
set -euo pipefail
: "${1:?Usage: $0 COMMAND...}"
cache=${XDG_CACHE_HOME:-$HOME/.cache}/leakhunt-vm
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Of the unpacked packages in $1, puts into $2 what the guest needs before it has any other files.
take_kernel() {
    mkdir -p "$2/root/bin" "$2/root/lib"
    cp "$1"/boot/vmlinuz-* "$2/kernel"
    cp "$(find "$1"/{,usr/}bin/ -name busybox -print -quit)" "$2/root/bin"
    (cd "$1/lib" && find modules/ -type f -regextype egrep \
        -regex '.*/kernel/(drivers/virtio|net/9p|fs/(9p|netfs|fscache|overlayfs))/.*' \
        -exec cp --parents -t "$2/root/lib" {} +)
}

if [[ ${AARCH64_ROOT:-} ]]; then
    take_kernel "$AARCH64_ROOT" "$work"
    files=$AARCH64_ROOT folder=/project console=ttyAMA0 output=ttyS0 status=ttyS1
    # The guest's clock counts its instructions, 2 ns each, so that a busy host does not make it seem slow.
    machine=(qemu-system-aarch64 -M virt -cpu "${CPU:-neoverse-n1}" -icount shift=1
        -serial chardev:console -device pci-serial,chardev=output -device pci-serial,chardev=status)
else
    if [[ ! -d $cache ]]; then
        kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends:/ { print $2; exit }')
        (cd "$work" && apt-get download -qq "$kernel" busybox-static)
        for package in "$work"/*.deb; do dpkg-deb --extract "$package" "$work/unpacked"; done
        take_kernel "$work/unpacked" "$work/cache"
        mkdir -p "${cache%/*}" && mv "$work/cache" "$cache"
    fi
    cp -r "$cache"/* "$work"
    files=/ folder=$PWD console=ttyS0 output=ttyS1 status=ttyS2
    machine=(qemu-system-x86_64 -cpu "${CPU:-max}"
        -serial chardev:console -serial chardev:output -serial chardev:status)
fi

{ export -p; printf 'cd %q && exec' "$folder"; printf ' %q' "$@"; } >"$work/root/command"
cat >"$work/root/init" <<'INIT'
#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
mkdir /proc /host /changes /new
mount -t proc proc /proc
depmod && modprobe -a virtio_pci 9pnet_virtio 9p overlay || true # some kernels have them built in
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
    stty -F /dev/$output raw
    bash /dev/command </dev/null 2>&1 | cat >/dev/$output
    printf %d "$PIPESTATUS" >/dev/$status
    stty -F /dev/$output raw; stty -F /dev/$status raw'
INIT
chmod +x "$work/root/init"
(cd "$work/root" && find . | cpio --quiet -o -H newc >../initramfs)

# The kernel passes the words that it does not know to init, as its environment.
settings="mitigations=off sysctl.kernel.yama.ptrace_scope=${PTRACE_SCOPE:-1} output=$output status=$status"
"${machine[@]}" -accel tcg -smp 1 -m 3G -nodefaults -display none -no-reboot \
    -kernel "$work/kernel" -initrd "$work/initramfs" -append "console=$console quiet panic=-1 $settings" \
    -virtfs "local,path=$files,mount_tag=host,security_model=none,readonly=on,multidevs=remap" \
    -chardev "file,id=console,path=$work/console" -chardev stdio,id=output \
    -chardev "file,id=status,path=$work/status" </dev/null
if [[ ! -s $work/status ]]; then
    cat "$work/console" >&2
    exit 125
fi
exit "$(<"$work/status")"
