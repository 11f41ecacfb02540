#!/bin/sh
# Calls the real uv, and has it install where pip does when it would choose the user's own
# environment, which is read-only. An environment that the run made or names is left to uv.
# shellcheck disable=SC3013 # dash, bash and BusyBox all have -ef

find_real() {
    # Only further along PATH, where another copy of this script can't lead back here.
    rest=$PATH:
    rest=${rest#*"${0%/*}":}
    while [ -n "$rest" ]; do
        real=${rest%%:*}/uv rest=${rest#*:}
        [ -f "$real" ] && [ -x "$real" ] && ! [ "$real" -ef "$0" ] && return
    done
    echo "uv: not found" >&2
    exit 127
}

# In the order in which uv looks.
chooses_the_users() {
    [ -z "${UV_PYTHON:-}" ] || return
    system=${UV_SYSTEM_PYTHON:-}
    for word; do
        case $word in
        --system) system=1 ;;
        -t | --target | --target=* | --prefix | --prefix=* | --python | --python=* | -p*) return 1 ;;
        esac
    done
    [ -z "$system" ] || return 0
    if [ -n "${VIRTUAL_ENV:-}" ]; then
        [ "$VIRTUAL_ENV" -ef "$FUMEHOOD_PACKAGES_FOR" ]
        return
    fi
    folder=$PWD
    while [ -n "$folder" ]; do
        ! [ -e "$folder/.venv" ] || return
        folder=${folder%/*}
    done
}

find_real
# uv reads none of pip's settings.
if [ -n "${PIP_INDEX_URL:-}" ] && [ -z "${UV_INDEX_URL:-}${UV_DEFAULT_INDEX:-}" ]; then
    export UV_INDEX_URL="$PIP_INDEX_URL"
fi
[ -z "${PIP_EXTRA_INDEX_URL:-}" ] || export UV_EXTRA_INDEX_URL="${UV_EXTRA_INDEX_URL:-$PIP_EXTRA_INDEX_URL}"
[ -z "${PIP_TRUSTED_HOST:-}" ] || export UV_INSECURE_HOST="${UV_INSECURE_HOST:-$PIP_TRUSTED_HOST}"
[ -z "${PIP_CERT:-}" ] || export SSL_CERT_FILE="${SSL_CERT_FILE:-$PIP_CERT}"

case " $* " in
*" pip install "* | *" pip uninstall "* | *" pip sync "* | *" pip show "*)
    if [ -n "${FUMEHOOD_PACKAGES:-}" ] && chooses_the_users "$@"; then
        # As pip's, its downloads and builds count as limits.packages.
        mkdir -p "$FUMEHOOD_PACKAGES/tmp" && export TMPDIR="$FUMEHOOD_PACKAGES/tmp" UV_NO_CACHE=1
        case $FUMEHOOD_PACKAGES in
        */.fumehood/packages) [ -e "$FUMEHOOD_PACKAGES/../.gitignore" ] || echo '*' >"$FUMEHOOD_PACKAGES/../.gitignore" ;;
        esac
        set -- "$@" --prefix "$FUMEHOOD_PACKAGES" --python "$FUMEHOOD_PACKAGES_PYTHON"
    fi
    ;;
esac
exec "$real" "$@"
