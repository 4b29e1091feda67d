"""Label assignment on 8 dense VisDrone mosaics and 34,000 points, beside Ultralytics and stock MMYOLO."""

import harness

STRIDES = (4, 8, 16, 32)


def contend(args):
    import torch

    from aerodet.models.assigners.task_aligned import BatchTruths, Grid, SparseTaskAlignedAssigner
    from mosaics import batches

    rows = batches(args.data, 1, 8, densest_of=3)[0]["data_samples"]["bboxes_labels"]
    from mmyolo.models.utils import gt_instances_preprocess

    torch.manual_seed(0)
    grid = Grid([(640 // stride,) * 2 for stride in STRIDES], STRIDES, "cpu")
    centres, strides = grid.locate(torch.arange(34000))
    reach, scores = (0.5 + 2 * torch.rand(8, 34000, 4)) * strides, torch.rand(8, 34000, 10)
    boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], -1)
    padded = gt_instances_preprocess(rows, 8)
    dense = padded[..., :1], padded[..., 1:], (padded[..., 1:].sum(-1, keepdim=True) > 0).float()
    settings = dict(num_classes=10, topk=10, alpha=0.5, beta=6.0)
    if args.contender == "aerodet":
        truths = BatchTruths(rows[:, 0].long(), rows[:, 1].long(), rows[:, 2:])
        assign, inputs = SparseTaskAlignedAssigner(**settings).match, (boxes, scores, grid, truths)
    elif args.contender == "ultralytics":
        from ultralytics.utils.tal import TaskAlignedAssigner

        assign = TaskAlignedAssigner(stride=list(STRIDES), **settings)
        inputs = scores, boxes, centres, *dense, strides.flatten()
    else:
        from mmyolo.models.task_modules.assigners import BatchTaskAlignedAssigner

        assign, inputs = BatchTaskAlignedAssigner(use_ciou=True, **settings), (boxes, scores, centres, *dense)
    repeats = 1 if args.contender == "mmyolo" else args.repeats
    harness.measure(f"{len(rows):,} boxes", lambda: assign(*inputs), repeats, added_memory=True)


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("data", help="a VisDrone root")
    args = parser.parse_args()
    contend(args) if args.contender else harness.compare(["aerodet", "ultralytics", "mmyolo"])
