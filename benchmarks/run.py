"""aerodet beside its peers: the whole table of docs/speed.md."""

from functools import partial

import frames
import harness
import loading
import train_step
import whole_commands
from workspace import Workspace

RUNTIMES = ("PyTorch", "ONNX Runtime", "OpenVINO", "OpenVINO INT8")
PEERS = whole_commands.PEERS
TABLES = {
    "train": (whole_commands.train, PEERS),
    "step-ptcdet": (
        partial(train_step.contend, "ptcdet_s_visdrone"),
        ["aerodet", "plain", "ultralytics YOLOv8s-P2"],
    ),
    "step-cpdd": (partial(train_step.contend, "cpdd_s_visdrone"), ["aerodet", "plain"]),
    "loading": (loading.contend, [*PEERS, "ultralytics, RAM cache"]),
    "frames-ptcdet": (partial(frames.contend, "ptcdet"), ["aerodet", "plain", "aerodet half"]),
    "frames-cpdd": (partial(frames.contend, "cpdd"), ["aerodet", "plain", "aerodet half"]),
    "frames-yolov8": (
        partial(frames.contend, "yolov8"),
        [f"{maker} {runtime}" for runtime in RUNTIMES for maker in PEERS[:2]] + ["aerodet PyTorch half"],
    ),
    "test": (whole_commands.test, PEERS),
    "start": (whole_commands.start, PEERS[:2]),
}

if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("data", help="a VisDrone root")
    parser.add_argument(
        "--full-size", metavar="SPLIT", help="training images at full size, if the root's are shrunk"
    )
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--rounds", type=int, default=3, help="how often the contenders take turns (default: 3)")
    parser.add_argument(
        "--work-dir", default="work_dirs/benchmarks", help="for weights, exports and converted data"
    )
    parser.set_defaults(repeats=3)
    args = parser.parse_args()
    for table in args.only:
        contend, contenders = TABLES[table]
        if args.contender:
            contend(args.contender, Workspace(args), args)
        else:
            on_device = [name for name in contenders if args.device == "cpu" or "OpenVINO" not in name]
            if table == "frames-yolov8":  # on a CPU, Ultralytics has fast 16-bit floats only through OpenVINO
                on_device.append(f"ultralytics {'OpenVINO' if args.device == 'cpu' else 'PyTorch'} half")
            harness.compare(on_device, "--only", table, rounds=args.rounds, device=args.device)
