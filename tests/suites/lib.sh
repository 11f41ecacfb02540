# Sourced by each suite. It stops at the first failure, and moves to the top of the checkout.
#
#   $BUILD                        the build folder; $FUMEHOOD_BINARY is the binary in it
#   $CACHE                        kept between runs, for downloads and environments
#   need_apt PACKAGE...           installs the Debian packages that are missing
#   need_venv NAME REQUIREMENT... prints the path of a venv with pytest and the requirements
#   need_conda NAME PACKAGE...    prints the path of an environment from conda-forge
#   foreign_apt ARCH ARGUMENT...  apt-get for another architecture, downloading to the current folder
#   need_build_tools              installs what building fumehood takes
#   need_test_venv                prints the path of the venv of tests/requirements.txt
#
# Suites run side by side, so each of these takes a lock. Only a path goes to standard output.
# shellcheck shell=bash
set -euo pipefail
shopt -s inherit_errexit

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
BUILD=$(realpath -m "${BUILD:-build}")
CACHE=${FUMEHOOD_TEST_CACHE:-/var/tmp/fumehood-tests-$UID}
export BUILD FUMEHOOD_BINARY=${FUMEHOOD_BINARY:-$BUILD/fumehood}

# Tests run as other users too, who must be able to reach these environments.
[[ -d $CACHE ]] || install -d -m 755 "$CACHE"
[[ -O $CACHE && ! -L $CACHE ]] || { echo "$CACHE belongs to another user" >&2; exit 1; }

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# locked NAME COMMAND...
locked() {
    (flock 9 && "${@:2}" 9>&-) 9>"$CACHE/$1.lock" >&2
}

apt_install() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}"
    if [[ -z $(find "$CACHE/apt.updated" -mmin -60 2>/dev/null) ]]; then
        as_root apt-get update -qq && touch "$CACHE/apt.updated"
    fi
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=600 -o Dpkg::Use-Pty=0 "${missing[@]}" >/dev/null
}

need_apt() {
    if command -v dpkg-query >/dev/null; then
        locked apt apt_install "$@"
    else
        echo "This is not a Debian-family system. Assuming the equivalents of: $*" >&2
    fi
}

# With package lists of its own, so that this machine's apt learns no second architecture, and as if
# nothing were installed.
foreign_apt() {
    local lists=$CACHE/apt-$1
    local apt=(apt-get -qq -o "APT::Architecture=$1" -o "APT::Architectures=$1"
        -o "Dir::State::Lists=$lists" -o "Dir::Cache=$lists" -o "Dir::Cache::Archives=$PWD"
        -o Dir::State::Status=/dev/null -o "APT::Sandbox::User=$(id -un)")
    mkdir -p "$lists/partial" || return
    if [[ -z $(find "$lists.updated" -mmin -60 2>/dev/null) ]]; then
        "${apt[@]}" update && touch "$lists.updated" || return
    fi
    "${apt[@]}" "${@:2}"
}

# The system's interpreter, which every user can run, unless $PYTHON names another.
base_python() {
    echo "${PYTHON:-/usr/bin/python3}"
}

install_uv() {
    [[ -x $CACHE/uv/bin/uv ]] && return
    [[ -n ${PYTHON:-} ]] || need_apt python3-venv
    "$(base_python)" -m venv "$CACHE/uv" &&
        "$CACHE/uv/bin/pip" install -q --disable-pip-version-check uv
}

# uv installs several times faster than pip does.
uv() {
    locked uv install_uv
    "$CACHE/uv/bin/uv" "$@"
}

fill_venv() {
    local venv=$1
    shift
    [[ -f $venv/wanted && $(<"$venv/wanted") == "$*" ]] && return
    rm -rf "$venv"
    uv venv -q --seed --python "$(base_python)" "$venv" &&
        uv pip install -q --python "$venv" pytest pytest-timeout hypothesis "$@" &&
        echo "$*" >"$venv/wanted"
}

need_venv() {
    locked "venv-$1" fill_venv "$CACHE/venv-$1" "${@:2}"
    echo "$CACHE/venv-$1"
}

fill_conda() {
    local prefix=$1
    shift
    [[ -f $prefix/wanted && $(<"$prefix/wanted") == "$*" ]] && return
    if ! command -v micromamba >/dev/null; then
        echo "This suite needs micromamba on PATH, to install from conda-forge: $*"
        return 1
    fi
    rm -rf "$prefix"
    micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$@" &&
        echo "$*" >"$prefix/wanted"
}

need_conda() {
    locked conda fill_conda "$CACHE/conda-$1" "${@:2}"
    echo "$CACHE/conda-$1"
}

need_build_tools() {
    need_apt gcc libc6-dev make cmake ninja-build python3 python3-dev \
        libevent-dev libexpat1-dev libjansson-dev libseccomp-dev libsodium-dev libssl-dev libxxhash-dev libyaml-dev zlib1g-dev
}

# A sandbox can't write bytecode beside these packages, and would compile them on every import.
need_test_venv() {
    local requirements
    mapfile -t requirements < <(grep -v '^#' tests/requirements.txt)
    need_venv tests --compile-bytecode "${requirements[@]}"
}
