#!/bin/sh
# Runs a command in a read-only root that has the system's libraries and the given folders, and no /tmp.
# Usage, in a new mount namespace: container.sh chroot|pivot_root EMPTY_FOLDER SOURCE:PLACE... -- COMMAND...
set -eu
how=$1 root=$2
shift 2
mount -t tmpfs -o mode=755 none "$root"
share() {
    mkdir -p "$root$2"
    mount --bind -o ro "$1" "$root$2"
}
while [ "$1" != -- ]; do
    share "${1%%:*}" "${1#*:}"
    shift
done
shift
for folder in /usr /bin /sbin /lib /lib64; do
    if [ -e "$folder" ] && [ ! -e "$root$folder" ]; then share "$folder" "$folder"; fi
done
mkdir "$root/proc"
if [ "$how" = chroot ]; then
    mount -o remount,ro "$root"
    exec chroot "$root" "$@"
fi
mount -t proc proc "$root/proc"
cd "$root"
pivot_root . .
umount -l .
cd /
mount -o remount,ro,bind /
exec "$@"
