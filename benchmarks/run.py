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
    "train": (whole_commands.train, [*PEERS, "aerodet float32"]),
    "step-yolov8": (
        partial(train_step.contend, "yolov8_s_p2_visdrone"),
        ["aerodet", "aerodet float32", "ultralytics YOLOv8s-P2", "plain"],
    ),
    "step-ptcdet": (
        partial(train_step.contend, "ptcdet_s_visdrone"),
        ["aerodet", "aerodet float32", "plain"],
    ),
    "step-cpdd": (partial(train_step.contend, "cpdd_s_visdrone"), ["aerodet", "aerodet float32", "plain"]),
    "loading": (loading.contend, [*PEERS, "ultralytics, RAM cache"]),
    "frames-ptcdet": (partial(frames.contend, "ptcdet"), ["aerodet", "plain", "aerodet half"]),
    "frames-cpdd": (partial(frames.contend, "cpdd"), ["aerodet", "plain", "aerodet half"]),
    "frames-yolov8": (
        partial(frames.contend, "yolov8"),
        [f"{maker} {runtime}" for runtime in RUNTIMES for maker in PEERS[:2]]
        + ["aerodet PyTorch half", "ultralytics PyTorch half", "ultralytics OpenVINO half"],
    ),
    "test": (whole_commands.test, PEERS),
    "start": (whole_commands.start, PEERS[:2]),
}
# On a CPU, Ultralytics has fast 16-bit floats only through OpenVINO. On a GPU, every side trains in 16 bits.
LEFT_OUT = dict(cpu=["ultralytics PyTorch half"], cuda=["OpenVINO", "float32"])

if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("data", help="a VisDrone root")
    parser.add_argument(
        "--full-size", metavar="SPLIT", help="training images at full size, if the root's are shrunk"
    )
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--images", type=int, default=64, help="for the whole train command (default: 64)")
    parser.add_argument("--epochs", type=int, default=1, help="of the whole train command (default: 1)")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--without", nargs="+", default=[], metavar="TEXT", help="skip contenders so named")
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
            left_out = LEFT_OUT[args.device] + args.without
            chosen = [name for name in contenders if not any(text in name for text in left_out)]
            harness.compare(chosen, "--only", table, rounds=args.rounds, device=args.device)
