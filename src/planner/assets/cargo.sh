#!/bin/sh
# Calls the real cargo, with the caller's replacement for crates.io in its home: no variable can say
# that. A file of the run's own there is left alone.
# shellcheck disable=SC3013 # dash, bash and BusyBox all have -ef

mark='# Written by fumehood, from network.package_indexes.'
settings=${CARGO_HOME:-$HOME/.cargo}/config.toml
first=$mark
[ ! -e "$settings" ] || read -r first <"$settings"
if [ "$first" = "$mark" ] && mkdir -p "${settings%/*}"; then
    { echo "$mark" && cat "${0%/*}/../indexes/cargo.toml"; } >"$settings.$$" &&
        mv "$settings.$$" "$settings"
fi

rest=$PATH:
while [ -n "$rest" ]; do
    real=${rest%%:*}/cargo rest=${rest#*:}
    [ -f "$real" ] && [ -x "$real" ] && ! [ "$real" -ef "$0" ] && exec "$real" "$@"
done
echo "cargo: not found" >&2
exit 127
