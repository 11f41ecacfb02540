#!/bin/bash
# Undo and forks with the libraries that keep threads, with images that don't fit, and on other
# versions of Python. SOAK_LINKS sets the length of the chain of forks and restores.
# shellcheck source=tests/suites/lib.sh
source "$(dirname "$0")/lib.sh"

need_apt gcc libgomp1 python3-venv
venv=$(need_venv images --compile-bytecode duckdb==2.0.1 joblib==1.6.0 numpy==2.4.6 pandas==3.1.2 \
    polars==2.2.0 pyarrow==27.0.0 xxhash==4.1.0)
TEST_OLDEST_IMAGED=$(need_conda python-3.10 python=3.10)
TEST_3_12=$(need_conda python-3.12 python=3.12)
TEST_3_13=$(need_conda python-3.13 python=3.13 python-gil)
TEST_NEWEST=$(need_conda python-newest python=3.14)
TEST_FREE_THREADED=$(need_conda python-free-threaded python-freethreading=3.13)
export TEST_OLDEST_IMAGED TEST_3_12 TEST_3_13 TEST_NEWEST TEST_FREE_THREADED
"$venv/bin/pytest" tests/slow/images "$@"
