#!/usr/bin/env bash
[ $# -ge 2 ] || { echo "usage: $0 CONFIG PROCESSES [flags of aerodet train]" >&2; exit 2; }
exec bash "$(dirname "$0")/launch.sh" "$2" train "$1" "${@:3}"
