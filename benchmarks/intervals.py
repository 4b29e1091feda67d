"""The CPU time of `aerodet score TRUTH A B`, on 548 images with 500 detections each."""

import argparse
import json
import tempfile
import time
from pathlib import Path

from aerodet.cli import main
from scoring import write_inputs

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a VisDrone root")
    parser.add_argument("--protocols", nargs="+", default=["visdrone", "coco", "ultralytics-8.3"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(args.data, folder, 1)
        results = json.loads((folder / "results.json").read_text())
        fewer = [entry for place, entry in enumerate(results) if place % 50]
        (folder / "fewer.json").write_text(json.dumps(fewer))
        files = [str(folder / file) for file in ("gt.json", "results.json", "fewer.json")]
        for protocol in args.protocols:
            start = time.process_time()
            main(["score", *files, "--protocol", protocol])
            print(f"{protocol}: {time.process_time() - start:.1f} s\n", flush=True)
