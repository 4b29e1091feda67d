"""The AP50 that Ultralytics' YOLOv8n-P2 reaches from scratch in a given time, tuned for a short run."""

import argparse
import os
import tempfile
from pathlib import Path

from aerodet.cli import main

# Whole frames without padding or mosaic, and an update after every batch. Its defaults learn less in minutes.
TUNED = dict(rect=True, mosaic=0.0, batch=4, nbs=4, optimizer="AdamW", lr0=0.002, warmup_epochs=0.25)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a VisDrone root")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=scratch)
        from peer_ultralytics import yolo

        main(["data", "convert", args.data, "--to", "yolo", "--out", f"{scratch}/data"])
        scores = yolo("yolov8n-p2.yaml").train(
            data=Path(scratch, "data/data.yaml"),
            project=scratch,
            time=args.minutes / 60,
            device=args.device,
            **dict(TUNED, warmup_bias_lr=0.0, close_mosaic=0, pretrained=False, amp=False, val=False, plots=False),
        )
    print(f"AP50 {scores.box.map50:.4f}, AP {scores.box.map:.4f}")
