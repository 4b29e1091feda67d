"""The papers' formulas written plainly. Tests and benchmarks compare the fast paths with these."""

import torch
from torch.nn import functional as F


def rfa_conv(layer, x):
    """As RFAConv's authors compute it, with channel-major C·k² tensors and a last k×k convolution of stride k."""
    batch, channels, height, width = x.shape
    taps, k = layer.taps, layer.pool.kernel_size

    def by_channel(tensor):
        return tensor.unflatten(0, (taps, channels)).transpose(0, 1).flatten(0, 1)

    logits = F.conv2d(F.avg_pool2d(x, k, 1, k // 2), layer.attention.T.reshape(-1, 1, 1, 1), groups=channels)
    weights = logits.view(batch, channels, taps, height, width).softmax(2)
    norm = layer.features.bn
    features = F.conv2d(x, by_channel(layer.features.conv.weight), padding=k // 2, groups=channels)
    statistics = map(by_channel, (norm.running_mean, norm.running_var, norm.weight, norm.bias))
    features = F.relu(F.batch_norm(features, *statistics, training=norm.training, eps=norm.eps))
    weighted = (weights * features.view_as(weights)).view(batch, channels, k, k, height, width)
    spread = weighted.permute(0, 1, 4, 2, 5, 3).reshape(batch, channels, height * k, width * k)
    kernel = layer.project.conv.weight.reshape(-1, k, k, channels).permute(0, 3, 1, 2)
    return F.silu(layer.project.bn(F.conv2d(spread, kernel, stride=k)))


def mfea(layer, x):
    mlp, coordinate = layer.channel.mlp, layer.coordinate
    channel = x * torch.sigmoid(mlp(F.adaptive_avg_pool2d(x, 1)) + mlp(F.adaptive_max_pool2d(x, 1)))
    spatial = x * torch.sigmoid(layer.spatial.conv(torch.stack([x.mean(1), x.max(1).values], 1)))
    rows, columns = F.adaptive_avg_pool2d(x, (None, 1)), F.adaptive_avg_pool2d(x, (1, None)).permute(0, 1, 3, 2)
    hidden = coordinate.squeeze.bn(coordinate.squeeze.conv(torch.cat([rows, columns], 2)))
    rows, columns = (hidden * F.relu6(hidden + 3) / 6).split(x.shape[2:], 2)
    gated = x * coordinate.rows(rows).sigmoid() * coordinate.columns(columns.permute(0, 1, 3, 2)).sigmoid()
    return x + layer.fuse(torch.cat([channel, spatial, gated], 1))


def bilinear(image, y, x):
    """(B, C, H, W) read at (B, H', W') positions, with zeros outside (CPDD's Eqs. 6 and 7)."""
    rows, columns = (torch.arange(side) for side in image.shape[2:])
    down, across = ((1 - (at[..., None] - cells).abs()).clamp(min=0) for at, cells in ((y, rows), (x, columns)))
    return torch.einsum("bchw,bijh,bijw->bcij", image, down, across)


def deform_conv(x, offset, weight, mask=None, stride=1):
    kernel_height, kernel_width = weight.shape[2:]
    rows, columns = (torch.arange(side) * stride for side in offset.shape[2:])
    total = 0
    for tap in range(kernel_height * kernel_width):
        i, j = divmod(tap, kernel_width)
        y = rows[:, None] + i - kernel_height // 2 + offset[:, 2 * tap]
        read = bilinear(x, y, columns + j - kernel_width // 2 + offset[:, 2 * tap + 1])
        total = total + torch.einsum(
            "oc,bcij->boij", weight[..., i, j], read if mask is None else read * mask[:, [tap]]
        )
    return total


def ds_conv(layer, x):
    """Eqs. 4 and 5: tap ±c lies c pixels along the snake, and the sum of c steps across it."""
    steps = torch.tanh(layer.steps.bn(layer.steps.conv(x)))
    rows, columns = torch.meshgrid(*(torch.arange(float(side)) for side in x.shape[2:]), indexing="ij")
    total = 0
    for c in range(-4, 5):
        between = slice(4 + min(c, 0), 4 + max(c, 0))
        dy, dx = steps[:, :8][:, between].sum(1), steps[:, 8:][:, between].sum(1)
        along_x, along_y = (
            bilinear(x, rows + dy, columns + c + 0 * dy),
            bilinear(x, rows + c + 0 * dx, columns + dx),
        )
        total = total + torch.einsum("oc,bcij->boij", layer.x_weight[:, :, 0, 4 + c], along_x)
        total = total + torch.einsum("oc,bcij->boij", layer.y_weight[:, :, 4 + c, 0], along_y)
    return F.silu(layer.norm(total))


def gam(layer, x):
    first, _, second = layer.channel
    hidden = F.relu(F.linear(x.permute(0, 2, 3, 1), first.weight.flatten(1), first.bias))
    x = x * F.linear(hidden, second.weight.flatten(1), second.bias).permute(0, 3, 1, 2).sigmoid()
    narrow, wide = layer.spatial
    return x * wide.bn(wide.conv(F.relu(narrow.bn(narrow.conv(x))))).sigmoid()


def dyhead_block(block, levels):
    outs = []
    for level, x in enumerate(levels):
        offset, mask = block.spatial_conv_offset(x).split([18, 9], 1)
        mask, mid, low, high = (
            mask.sigmoid(),
            block.spatial_conv_mid,
            block.spatial_conv_low,
            block.spatial_conv_high,
        )
        views = [mid.norm(deform_conv(x, offset, mid.conv.weight, mask))]
        if level > 0:
            views.append(low.norm(deform_conv(levels[level - 1], offset, low.conv.weight, mask, stride=2)))
        if level + 1 < len(levels):
            coarse = levels[level + 1]
            offset, mask = (F.adaptive_avg_pool2d(each, coarse.shape[2:]) for each in (offset, mask))
            coarse = high.norm(deform_conv(coarse, offset / 2, high.conv.weight, mask))
            views.append(F.interpolate(coarse, x.shape[2:], mode="bilinear", align_corners=True))
        outs.append(
            block.task_attn_module(sum(view * block.scale_attn_module(view) for view in views) / len(views))
        )
    return outs
