#!/usr/bin/env bash
# Runs tests on aarch64, in an emulated guest with a real kernel: `test_aarch64.sh [PYTEST'S ARGUMENTS...]`.
# With no arguments it runs a choice of them. It needs root on Debian, and installs what else it needs.
# RELEASES are more interpreters to attach to, which need micromamba. aarch64_guest.sh and in_vm.sh have more settings.
set -euo pipefail -o noglob
cd "$(dirname "$0")/.."
export PACKAGES="python3-dev gcc libc6-dev util-linux gdb"
root=$(tools/aarch64_guest.sh pytest pytest-xdist pytest-asyncio hypothesis)

export CONDA_OVERRIDE_GLIBC=2.36 # that of the oldest guest, since micromamba cannot look
pythons=() free_threaded=()
for release in ${RELEASES-3.9 3.10 3.11 3.12 3.13 3.14 3.14t}; do
    if [[ $release == *t ]]; then
        spec="python-freethreading=${release%t}" free_threaded+=("/opt/$release/bin/python")
    else
        spec="python=$release" pythons+=("/opt/$release/bin/python")
    fi
    [[ -x $root/opt/$release/bin/python ]] ||
        micromamba create -qy --platform linux-aarch64 -p "$root/opt/$release" -c conda-forge "$spec"
done

# These are what there is time for. Of those that take each interpreter in turn, all but three take only Debian's.
chosen=(
    tests/unit/capture/test_processors.py
    tests/live/capture/test_{aarch64,graph_is_true}.py
    tests/live/capture/test_copy_helper.py::test_{helper_is_shut_in_before_the_targets_code_runs,helper_ends_with_leakhunt}
    tests/live/capture/test_copy.py::test_copy_of_a_thread_that_runs_python_agrees_with_the_real_collector
    tests/live/capture/test_cores.py::test_kernels_core_is_the_same_as_a_copy
    tests/live/capture/test_listen.py::test_every_interpreter_can_listen
    tests/live/diagnose/test_kinds.py::test_a_fixture_is_diagnosed[{checkout,literal_eval,saveall}.py]
    tests/live/diagnose/test_kinds.py::test_a_fixture_is_diagnosed[extension.py\ lost_{reference,malloc}]
    tests/live/diagnose/test_cross_check.py::test_finalizers_in_the_clone_leave_the_real_world_alone
    tests/live/diagnose/test_cross_check.py::test_verify_agrees_on_a_process_with_garbage
    tests/live/gate/test_check.py::test_growth_within_its_budget_passes
    tests/live/api/test_api.py::test_no_cycles
    tests/live/plugins/test_plugin.py::test_the_fixture_is_the_api
    tests/live/tune/test_tune.py::test_peak_garbage_is_near_what_the_program_counts_itself
    -k "(not 3. or system or paths_have_the_names or can_listen or own_descriptor) and not sizes_add_up"
)
(($#)) || set -- --verbose --durations 10 "${chosen[@]}"
# Debian's Python comes last, so that it stands for its minor release in the tests that take only one of each.
AARCH64_ROOT=$root tools/in_vm.sh env -i PATH=/usr/bin:/bin:/usr/sbin:/sbin HOME=/root LANG=C.UTF-8 \
    LEAKHUNT_TEST_PYTHONS="${pythons[*]} /usr/bin/python3" LEAKHUNT_TEST_FREE_THREADED="${free_threaded[*]}" \
    python3 -Pm pytest -p no:cacheprovider "$@"
