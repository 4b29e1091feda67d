"""From a decoded frame to its boxes at a score of 0.25, one frame at a time, with the same trained weights."""

import harness
from aerodet.media.images import network_input, read_image


def _plain(name, checkpoint, device):
    """Stock MMYOLO would pad to a square. It gets the same 384×640 input as aerodet."""
    import torch

    import peer_mmyolo
    from aerodet.inference.torch_runtime import blank_samples
    from aerodet.weights.checkpoint import read_checkpoint

    model = peer_mmyolo.plain_model(f"{name}_s_visdrone").eval().to(device)
    model.load_state_dict(read_checkpoint(checkpoint)["state_dict"])
    model.bbox_head.test_cfg.update(score_thr=0.25, multi_label=False, max_per_img=30000)

    @torch.no_grad()
    def detect(frame):
        fitted = torch.from_numpy(network_input(frame, 640)[0]).permute(2, 0, 1).contiguous()
        return model.test_step(dict(inputs=[fitted], data_samples=blank_samples(1, fitted.shape[1:])))[
            0
        ].pred_instances

    return detect


def _ultralytics(runtime, space, device):
    import peer_ultralytics

    half, runtime = runtime.endswith(" half"), runtime.removesuffix(" half")
    model = peer_ultralytics.yolo(space.ultralytics(runtime))
    if runtime.startswith("OpenVINO") and not half:
        peer_ultralytics.keep_openvino_in_float32()
    options = dict(half=True) if half and runtime == "PyTorch" else {}
    return lambda frame: model(frame, imgsz=(384, 640), device=device, verbose=False, **options)[0].boxes


def contend(name, contender, space, args):
    maker, _, runtime = contender.partition(" ")
    if maker == "aerodet":
        from aerodet import Detector

        model = space.export(runtime) if runtime.startswith("O") else space.checkpoint(name)
        detector = Detector(model, device=None if "OpenVINO" in runtime else args.device, half="half" in runtime)
        detect = lambda frame: detector(frame, conf=0.25).scores
    elif maker == "plain":
        detect = _plain(name, space.checkpoint(name), args.device)
    else:
        detect = _ultralytics(runtime, space, args.device)
    frames, found = [read_image(path) for path in space.frames(20 if name == "yolov8" else 6)], []

    def work():
        found[:] = [len(detect(frame)) for frame in frames]

    harness.measure(f"Frame to boxes, {name}-s", work, args.repeats, items=len(frames))
    print(f"NOTE {contender} finds {sum(found)} boxes")
