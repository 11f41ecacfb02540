# shellcheck shell=bash disable=SC2154
# One command of a lasting shell; see src/session/bash.c. It is a file of its own because bash says
# nothing of jobs while it reads one. Under `set -e`, `builtin` keeps that in force inside the
# command, and `&&` keeps the command's own status from ending the shell.
\_fumehood_begin && \builtin :
\builtin eval -- "${_fumehood[0]}" </dev/null >|"${_fumehood[1]}" 2>|"${_fumehood[2]}" && \builtin :
