#!/usr/bin/env bash
# Runs tests on aarch64, in an emulated guest with a real kernel: `test_aarch64.sh [PYTEST'S ARGUMENTS...]`.
# With no arguments it runs a choice of them. It needs root on Debian, and installs what else it needs.
# RELEASES are more interpreters to attach to, which need micromamba. See aarch64_guest.sh and in_vm.sh for other settings.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$(PACKAGES="python3-dev gcc libc6-dev util-linux gdb" tools/aarch64_guest.sh pytest pytest-xdist pytest-asyncio hypothesis)

pythons=() free_threaded=()
for release in ${RELEASES-3.9 3.10 3.11 3.12 3.13 3.14 3.14t}; do
    if [[ $release == *t ]]; then
        spec="python-freethreading=${release%t}" free_threaded+=("/opt/$release/bin/python")
    else
        spec="python=$release" pythons+=("/opt/$release/bin/python")
    fi
    [[ -x $root/opt/$release/bin/python ]] ||
        CONDA_OVERRIDE_GLIBC=2.36 micromamba create -qy --platform linux-aarch64 -p "$root/opt/$release" -c conda-forge "$spec"
done

(($#)) || set -- @tests/on_aarch64.txt
# Debian's Python comes last, so that it stands for its minor release in the tests that take only one of each.
AARCH64_ROOT=$root tools/in_vm.sh env -i PATH=/usr/bin:/bin:/usr/sbin:/sbin HOME=/root LANG=C.UTF-8 \
    LEAKHUNT_TEST_PYTHONS="${pythons[*]} /usr/bin/python3" LEAKHUNT_TEST_FREE_THREADED="${free_threaded[*]}" \
    python3 -Pm pytest -p no:cacheprovider "$@"
