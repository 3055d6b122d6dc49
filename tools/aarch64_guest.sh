#!/usr/bin/env bash
# Prepares the files of an aarch64 guest for in_vm.sh, and prints their folder: `aarch64_guest.sh [REQUIREMENT...]`.
# The guest is Debian, with its kernel and its Python. leakhunt is cross-built into it with warnings as errors, and pip
# adds the requirements. The tests and fixtures are in /project. It needs root on Debian.
# SUITE is the release of Debian, KERNEL its kernel's package, and PACKAGES any others.
set -euo pipefail
exec 3>&1 >&2
cd "$(dirname "$0")/.."
suite=${SUITE:-bookworm}
packages="${KERNEL:-linux-image-arm64} busybox-static bash coreutils python3 libstdc++6 ${PACKAGES:-}"
root=${XDG_CACHE_HOME:-$HOME/.cache}/leakhunt-vm-aarch64/$suite-$(cksum <<<"$packages" | cut -d' ' -f1)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

install_tools() {
    local tools=(qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross mmdebstrap cpio python3-venv)
    local installed
    installed=$(dpkg-query --show --showformat '${Status}\n' "${tools[@]}" 2>/dev/null | grep -c 'ok installed' || true)
    ((installed < ${#tools[@]})) || return 0
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${tools[@]}" >/dev/null
}

# The packages are only unpacked, since their scripts could not run here. So this adds the little that those would.
unpack_debian() {
    rm -rf "$root.part" && mkdir -p "${root%/*}"
    mmdebstrap --quiet --variant=extract --architectures=arm64 --include="$packages" "$suite" "$root.part"
    mkdir -p "$root.part"/{proc,sys,dev,root}
    printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/sh >"$root.part/etc/passwd"
    ln -sf /bin/bash "$root.part/bin/sh"
    ln -sf gcc "$root.part/usr/bin/cc"
    mv "$root.part" "$root"
}

# Into the new folder $1. It takes no folder as a whole, since a build for this machine may be writing to them.
copy_sources() {
    mkdir "$1"
    find "${@:2}" -ignore_readdir_race \( -name __pycache__ -o -name node_modules \) -prune \
        -o -type f ! -name '*.so' ! -name '*.bin' -exec cp --parents --target-directory "$1" {} +
}

# It builds in a copy, so that the two processors' files never mix.
build_wheel() {
    copy_sources "$work/source" leakhunt plugins setup.py pyproject.toml README.md
    /usr/bin/python3 -m venv "$work/venv"
    CC=aarch64-linux-gnu-gcc _PYTHON_HOST_PLATFORM=linux-aarch64 LEAKHUNT_WERROR=1 \
        "$work/venv/bin/pip" wheel -q --no-deps --wheel-dir "$work" "$work/source"
}

install_leakhunt() {
    local python site
    python=$(readlink "$root/usr/bin/python3")
    site=$root/usr/local/lib/$python/dist-packages
    rm -rf "$site" "$root/project"
    "$work/venv/bin/pip" install -q --no-compile --target "$site" --python-version "${python#python}" \
        --only-binary :all: --platform={linux,manylinux2014,manylinux_2_28}_aarch64 "$work"/*.whl "$@"
    copy_sources "$root/project" tests fixtures benchmarks tools pyproject.toml
    # Bytecode is the same on any processor, and the guest would take ten times as long to make it.
    if [[ -x /usr/bin/$python ]]; then
        "/usr/bin/$python" -m compileall -qq -j0 -x '/tests?/' -s "$root" -p / "$root/usr/lib/$python" "$site"
    fi
}

install_tools
[[ -d $root ]] || unpack_debian &
unpacking=$!
build_wheel
wait "$unpacking"
install_leakhunt "$@"
echo "$root" >&3
