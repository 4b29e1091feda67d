"""`_base_ = "mmyolo::…"` without `pkg_resources`, which setuptools has dropped; and `"aerodet::…"`."""

from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from aerodet.compat.import_hook import when_imported

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package when installed from a wheel, at the top of a checkout.
CONFIG_DIR = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parents[1] / "configs"
PACKAGES = ("aerodet", "mmyolo", "mmdet")


def _installed_path(package: str) -> str:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{package} is not installed")
    return str(Path(spec.origin).parent)


def config_folder(package: str) -> Path:
    """Return the folder that `PACKAGE::` stands for."""
    return CONFIG_DIR if package == "aerodet" else Path(_installed_path(package), ".mim", "configs")


def _patch(module: ModuleType) -> None:
    if find_spec("pkg_resources") is None:
        vars(module).update(is_installed=lambda name: bool(find_spec(name)), get_installed_path=_installed_path)
    stock = module.Config._get_cfg_path

    def get_cfg_path(cfg_path: str, filename: str) -> tuple[str, str | None]:
        package, _, relative = cfg_path.partition("::")
        return (str(CONFIG_DIR / relative), None) if package == "aerodet" else stock(cfg_path, filename)

    module.Config._get_cfg_path = staticmethod(get_cfg_path)


def install() -> None:
    """Patch MMEngine's config reader, now or when it is imported."""
    when_imported("mmengine.config.config", _patch)
