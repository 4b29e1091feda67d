"""Gaps between current PyTorch and the OpenMMLab releases. One file per gap, each deletable alone."""

from aerodet.compat import config_paths, find_loader, mmcv_ext, registries


def install() -> None:
    """Close all the gaps. OpenMMLab's packages need not have been imported yet."""
    mmcv_ext.install()
    find_loader.install()
    config_paths.install()
    registries.install()
