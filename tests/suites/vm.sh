#!/bin/bash
# Debian's own kernel under QEMU: Landlock ABI 2, and cgroup v2 as root, delegated and from systemd.
# Arguments go to pytest, in place of the usual ones.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

need_apt systemd dbus-user-session e2fsprogs
venv=$(need_test_venv)
# The guest is slow, so of the other tests it gets the few that turn on the kernel's version.
(($#)) || set -- tests/slow/vm \
    'tests/broker/test_broker_files.py::test_no_change_works_on_a_file_that_it_can_read[this-kernel]' \
    'tests/broker/test_broker_files.py::test_a_pty_works_but_the_users_terminals_are_closed[this-kernel]' \
    'tests/broker/test_broker_sockets.py::test_its_own_unix_sockets_work[this-kernel]' \
    'tests/limits/test_metering.py::test_a_memfd_that_was_released_can_never_be_filled_again[landlock]'
tests/vm/run --module loop --module ext4 --module crc32c_generic --steady-clock --timeout 1100 \
    env FUMEHOOD_BINARY="$FUMEHOOD_BINARY" PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
    "$venv/bin/pytest" -v --tb=short -p timeout -p no:cacheprovider --durations 5 "$@"
