"""A training step of YOLOv8s-P2 (forward, loss, backward, SGD) on the same VisDrone mosaics, without loading."""

from itertools import cycle

import harness

STOCK = {
    "model.type": "YOLODetector",
    "model.backbone.type": "YOLOv8CSPDarknet",
    "model.neck.type": "YOLOv8PAFPN",
    "model.bbox_head.type": "YOLOv8Head",
    "model.train_cfg.assigner": dict(type="BatchTaskAlignedAssigner", num_classes=10, use_ciou=True, eps=1e-9),
}


def ultralytics_loss():
    import torch
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel

    model = DetectionModel("yolov8s-p2.yaml", nc=10, verbose=False)
    model.args = get_cfg()

    def loss(batch):
        rows = batch["data_samples"]["bboxes_labels"]
        boxes = torch.cat([(rows[:, 2:4] + rows[:, 4:]) / 2, rows[:, 4:] - rows[:, 2:4]], 1) / 640
        return model(dict(img=batch["inputs"] / 255, batch_idx=rows[:, 0], cls=rows[:, 1:2], bboxes=boxes))[
            0
        ].sum()

    return model, loss


def mmyolo_loss(config, **options):
    from aerodet import load_config
    from aerodet.inference.rebuild import build_model

    model = build_model(load_config(config, **options).model)
    model.init_weights()
    return model, lambda batch: sum(model(**model.data_preprocessor(batch, True), mode="loss").values())


def stepper(model, loss, data):
    import torch

    optimizer, data = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.937, nesterov=True), cycle(data)
    model.train()

    def step():
        loss(next(data)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()
        optimizer.zero_grad()

    return step


def contend(args):
    import torch

    from aerodet.allocator import reuse_freed_memory
    from mosaics import batches

    threads, data = torch.get_num_threads(), batches(args.data, args.repeats + 1, args.batch)
    if args.contender == "ultralytics":
        model, loss = ultralytics_loss()
    elif args.contender == "mmyolo":
        model, loss = mmyolo_loss("yolov8_s_p2_visdrone", **STOCK)
    else:
        reuse_freed_memory()  # as its runner does
        model, loss = mmyolo_loss("yolov8_s_p2_visdrone" if args.contender == "aerodet" else "ptcdet_s_visdrone")
    torch.set_num_threads(threads)  # Ultralytics would leave a core idle
    harness.measure(f"batch {args.batch}, 640²", stepper(model, loss, data), args.repeats)


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("data", help="a VisDrone root")
    parser.add_argument("--batch", type=int, default=4)
    args = parser.parse_args()
    contend(args) if args.contender else harness.compare(["aerodet", "ultralytics", "mmyolo", "aerodet PTCDet-s"])
