#!/usr/bin/env bash
# launch.sh N COMMAND ARGS...: run an aerodet command in N processes on this node.
# Several nodes: set NNODES, NODE_RANK, MASTER_ADDR and PORT, as for MMDetection.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
if [ -z "${PYTHON:-}" ]; then
  # The active environment if it has aerodet, else the one that quickstart.sh made.
  PYTHON=python
  python -c "import aerodet" 2>/dev/null || [ ! -x "$root/.venv/bin/python" ] || PYTHON=$root/.venv/bin/python
fi
exec "$PYTHON" -m torch.distributed.run \
  --nnodes="${NNODES:-1}" --node_rank="${NODE_RANK:-0}" \
  --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${PORT:-29500}" \
  --nproc_per_node="$1" -m aerodet "${@:2}" --launcher pytorch
