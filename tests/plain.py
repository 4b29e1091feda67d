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
