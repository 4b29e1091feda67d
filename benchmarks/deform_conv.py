"""The deformable convolution on every shape of CPDD-s at 640², or the whole network, beside the compiled ops."""

from functools import partial

import harness

# channels, input side, kernel, stride; DyHead's have masks, and DSConv's do not.
SHAPES = [
    *((128, side, (3, 3), 1) for side in (160, 80, 40, 20)),
    *((128, side, (3, 3), 2) for side in (160, 80, 40)),
    *((channels, side, kernel, 1) for channels, side in ((128, 40), (256, 20)) for kernel in ((1, 9), (9, 1))),
]


def torchvisions(x, offset, weight, mask=None, stride=1):
    from torchvision.ops import deform_conv2d

    return deform_conv2d(x, offset, weight, None, stride, [side // 2 for side in weight.shape[2:]], mask=mask)


def mmcvs(x, offset, weight, mask=None, stride=1):
    from mmcv.ops import deform_conv2d, modulated_deform_conv2d

    x, offset, weight = x.contiguous(), offset.contiguous(), weight.contiguous()
    padding = tuple(side // 2 for side in weight.shape[2:])
    if mask is None:
        return deform_conv2d(x, offset, weight, stride, padding)
    return modulated_deform_conv2d(x, offset, mask.contiguous(), weight, None, stride, padding)


def each_shape(op, args):
    import torch

    def both_ways(tensors, stride):
        out = op(*tensors, stride=stride)
        torch.autograd.grad(out, tensors, out.detach())

    for channels, side, kernel, stride in SHAPES:
        size = (side // stride,) * 2
        tensors = [
            torch.randn(1, channels, side, side),
            torch.randn(1, 18, *size),
            torch.randn(channels, channels, *kernel),
        ]
        if kernel == (3, 3):
            tensors.append(torch.rand(1, 9, *size))
        if args.contender == "aerodet":  # each op gets the memory layout that it prefers
            tensors = [tensor.contiguous(memory_format=torch.channels_last) for tensor in tensors]
        name = f"{channels} × {side}², {kernel[0]}×{kernel[1]}, stride {stride}"
        repeats = args.repeats * (1 if size[0] > 40 else 3)
        harness.measure(f"{name}, forward", partial(op, *tensors, stride=stride), repeats)
        leaves = [tensor.requires_grad_() for tensor in tensors]
        harness.measure(f"{name}, with backward", partial(both_ways, leaves, stride), repeats)


def whole_network(op, args):
    import torch

    from aerodet.models.layers import ds_conv, dyhead_block
    from mosaics import batches
    from train_step import mmyolo_loss, own_model, stepper

    ds_conv.deform_conv2d = dyhead_block.deform_conv2d = op
    data = batches(args.network, 2, 2)
    model, loss = mmyolo_loss(own_model("cpdd_s_visdrone"))
    for block in model.bbox_head.head_module.blocks:
        block.spatial_conv_offset.weight.data.normal_(0, 0.03)
    image = torch.rand(1, 3, 384, 640)
    with torch.no_grad():
        harness.measure("inference, 384×640", partial(model.eval(), image), args.repeats)
    harness.measure("training step, batch 2, 640²", stepper(model, loss, data), max(args.repeats // 2, 1))


def contend(args):
    from aerodet.allocator import reuse_freed_memory
    from aerodet.ops.deform_conv import deform_conv2d

    reuse_freed_memory()  # for the peers too
    op = dict(torchvision=torchvisions, mmcv=mmcvs).get(args.contender, deform_conv2d)
    (whole_network if args.network else each_shape)(op, args)


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("--network", metavar="DATA", help="time all of CPDD-s, on mosaics from this VisDrone root")
    args = parser.parse_args()
    # MMCV needs an older PyTorch, which differs in memory use: its row compares with the last one.
    contenders = ["aerodet", "torchvision", "mmcv"]
    if args.network:
        contenders.append("aerodet by mmcv")
    contend(args) if args.contender else harness.compare(contenders)
