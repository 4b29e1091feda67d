"""A checkpoint to share: half the size, without training state or the paths of your machine."""

import argparse
import sys
from pathlib import Path

from aerodet.datasets.source import data_roots
from aerodet.errors import AerodetError
from aerodet.trees import walk
from aerodet.weights.checkpoint import read_checkpoint, write_checkpoint

PATHS = ("work_dir", "load_from", "weights", "submission", "pretrained", "init_cfg")


def publish(source: Path, out: Path, terms: str | None = None) -> None:
    if out.exists():
        raise AerodetError(f"{out}: already exists")
    saved = read_checkpoint(source)
    meta, state = saved["meta"], saved["state_dict"]
    if "config_data" not in meta:
        raise AerodetError(f"{source}: was not saved by aerodet")
    meta.pop("config_as_read", None)
    if terms:
        meta["terms"] = terms
    for node in walk(meta["config_data"]):
        for key in PATHS:
            node.pop(key, None)
        if node.get("data_root"):
            names = [f"data/{root.name}" for root in data_roots(node["data_root"])]
            node["data_root"] = names[0] if len(names) == 1 else names
    for name, tensor in state.items():
        if tensor.dim() > 1 and tensor.is_floating_point() and tensor.half().isfinite().all():
            state[name] = tensor.half()  # norms' statistics can lie outside its range, and are small
    write_checkpoint(out, dict(state_dict=state, meta=meta))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--terms", help="its licence and credit, which `aerodet train --weights` repeats")
    args = parser.parse_args()
    try:
        publish(args.checkpoint, args.out, args.terms)
    except AerodetError as error:
        sys.exit(f"error: {error}")
