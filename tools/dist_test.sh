#!/usr/bin/env bash
[ $# -ge 3 ] || { echo "usage: $0 CONFIG CHECKPOINT PROCESSES [flags of aerodet test]" >&2; exit 2; }
exec bash "$(dirname "$0")/launch.sh" "$3" test "$1" "$2" "${@:4}"
