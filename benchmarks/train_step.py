"""A training step (forward, loss, backward, SGD) on the same VisDrone mosaics, without loading."""

from itertools import cycle

import harness


def ultralytics_loss(device):
    import torch
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel

    model = DetectionModel("yolov8s-p2.yaml", nc=10, verbose=False).to(device)
    model.args = get_cfg()

    def loss(batch):
        rows = batch["data_samples"]["bboxes_labels"].to(device)
        boxes = torch.cat([(rows[:, 2:4] + rows[:, 4:]) / 2, rows[:, 4:] - rows[:, 2:4]], 1) / 640
        return model(
            dict(img=batch["inputs"].to(device) / 255, batch_idx=rows[:, 0], cls=rows[:, 1:2], bboxes=boxes)
        )[0].sum()

    return model, loss


def mmyolo_loss(model):
    model.init_weights()
    return model, lambda batch: sum(model(**model.data_preprocessor(batch, True), mode="loss").values())


def own_model(config):
    from aerodet import load_config
    from aerodet.allocator import reuse_freed_memory
    from aerodet.weights.rebuild import build_model

    reuse_freed_memory()  # as its runner does
    return build_model(load_config(config).model)


def stepper(model, loss, data, precision=None):
    import torch

    optimizer, data = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.937, nesterov=True), cycle(data)
    model.train()
    device = next(model.parameters()).device.type

    def step():
        with torch.autocast(device, precision, enabled=precision is not None):
            total = loss(next(data))
        total.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()
        optimizer.zero_grad()

    return step


def contend(config, contender, space, args):
    import torch

    import peer_mmyolo
    from aerodet.accel.devices import training_precision
    from mosaics import batches

    slow = config.startswith("cpdd") and args.device == "cpu"  # the plain version takes half a minute a step
    batch, repeats = (2, 2) if slow else (args.batch, args.repeats)
    threads, data = torch.get_num_threads(), batches(args.data, repeats + 1, batch)
    if contender.startswith("ultralytics"):
        model, loss = ultralytics_loss(args.device)
    else:
        build = own_model if contender.startswith("aerodet") else peer_mmyolo.plain_model
        model, loss = mmyolo_loss(build(config).to(args.device))
    torch.set_num_threads(threads)  # Ultralytics would leave a core idle
    # Each side has its default precision. On a GPU, that is mixed for all, and they need longer to warm up.
    on_gpu = args.device == "cuda"
    precision = training_precision("auto", args.device) if on_gpu or contender == "aerodet" else None
    step = stepper(model, loss, data, precision)
    harness.measure(f"Training step, {config}, batch {batch}", step, repeats, warm_up=4 if on_gpu else 1)
