# shellcheck shell=bash disable=SC2154
# Carries a lasting shell's state to another sandbox; see src/session/bash.c. The array `_fumehood`
# has a verb, the file, and the sandbox's folders. The file has those folders and a script, with a
# NUL after each. Only the variables that have changed since `begin` are saved, so that the rest are
# the new sandbox's own. The status of `save` says whether the shell has jobs.
_fumehood_names=()
for _fumehood_name in {A..Z} {a..z} _; do
    builtin eval "_fumehood_names+=(\"\${!$_fumehood_name@}\")"
done
case ${_fumehood[0]} in
begin)
    builtin declare -A _fumehood_first
    for _fumehood_name in "${_fumehood_names[@]}"; do
        _fumehood_first[$_fumehood_name]=${!_fumehood_name-}
    done
    ;;
save)
    {
        builtin printf '%s\0' "${_fumehood[@]:2}"
        builtin shopt -p
        builtin umask -p
        builtin printf 'builtin cd -- %q\n' "${PWD-.}"
        for _fumehood_name in "${_fumehood_names[@]}" "${!_fumehood_first[@]}"; do
            case $_fumehood_name in
            _ | _fumehood* | BASH | BASH_* | BASHOPTS | BASHPID | DIRSTACK | EPOCH* | FUNCNAME | \
                GROUPS | HISTCMD | LINENO | PIPESTATUS | PWD | RANDOM | SECONDS | SHELLOPTS | SRANDOM) ;;
            *)
                [[ ${_fumehood_first[$_fumehood_name]+set}${_fumehood_first[$_fumehood_name]-} == \
                    "set${!_fumehood_name-unset}" ]] || builtin declare -p "$_fumehood_name" ||
                    builtin echo "builtin unset -v $_fumehood_name"
                ;;
            esac
        done
        builtin declare -f
        builtin alias -p
        builtin shopt -po allexport errexit noclobber noglob nounset pipefail
        builtin printf '\0'
    } >|"${_fumehood[1]}" 2>/dev/null
    _fumehood_text=$(builtin jobs -pr)
    ;;
load)
    builtin mapfile -d '' _fumehood_names <"${_fumehood[1]}"
    _fumehood_text=${_fumehood_names[-1]}
    # By way of marks, since a new path may hold an old one.
    for ((_fumehood_name = 2; _fumehood_name < ${#_fumehood[@]}; _fumehood_name++)); do
        _fumehood_text=${_fumehood_text//"${_fumehood_names[_fumehood_name - 2]}"/$'\1'$_fumehood_name$'\2'}
    done
    for ((_fumehood_name = 2; _fumehood_name < ${#_fumehood[@]}; _fumehood_name++)); do
        _fumehood_text=${_fumehood_text//$'\1'$_fumehood_name$'\2'/"${_fumehood[_fumehood_name]}"}
    done
    builtin eval -- "$_fumehood_text" </dev/null >/dev/null 2>&1
    ;;
esac
_fumehood=("${_fumehood_text-}")
builtin unset -v _fumehood_names _fumehood_name _fumehood_text
[[ ! ${_fumehood[0]} ]]
