"""A training step with Winograd's convolution and with oneDNN's direct one, on one thread and on all."""

import harness
import train_step

CASES = (("aerodet_n_1280_visdrone", 32, 192), ("yolov8_s_p2_visdrone", 2, 384))  # with the batch and the side


def contend(args):
    import torch

    from aerodet.accel import wide_conv
    from aerodet.analysis.selftest.samples import scene_batch

    if args.contender == "direct":
        wide_conv.MIN_WIDTH = float("inf")
    all_threads = torch.get_num_threads()
    for config, count, side in CASES:
        model = train_step.own_model(config)
        model.init_weights()
        batch = scene_batch(count, side, side, torch.device("cpu"))
        step = train_step.stepper(model, lambda batch, model=model: sum(model.loss(*batch).values()), [batch])
        for threads in sorted({1, all_threads}):
            torch.set_num_threads(threads)
            harness.measure(f"{config}, {count} × {side}², threads: {threads}", step, args.repeats)


if __name__ == "__main__":
    args = harness.parser(__doc__).parse_args()
    contend(args) if args.contender else harness.compare(["winograd", "direct"])
