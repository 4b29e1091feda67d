"""The scripts that MMDetection and MMYOLO ship, run in this process, where aerodet's parts are registered."""

import runpy
import sys
import tempfile
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from mmengine.config import DictAction

from aerodet.compat.config_paths import config_folder
from aerodet.config import SETTINGS, apply_settings, read_config, shipped_configs, write_config
from aerodet.engine.own_data import fit_to_data
from aerodet.errors import AerodetError


def tools(package: str) -> dict[str, Path]:
    """By their path below the package's `tools`, without the suffix."""
    folder = config_folder(package).parent / "tools"
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.rglob("*.py"))}


def _with_complete_config(arguments: list[str], scratch: Path) -> list[str]:
    """The tools read configs by path, and know nothing of settings such as `data_root`."""
    shipped = shipped_configs()
    stems = (argument.partition(":")[0] for argument in arguments)
    place = next((i for i, stem in enumerate(stems) if stem.endswith(".py") or stem in shipped), None)
    if place is None:
        return arguments
    start = arguments.index("--cfg-options") + 1 if "--cfg-options" in arguments else len(arguments)
    items = list(takewhile(lambda item: "=" in item and item[0] != "-", arguments[start:]))
    settings = {
        k: DictAction._parse_iterable(v) for k, v in (item.split("=", 1) for item in items) if k in SETTINGS
    }
    cfg = read_config(arguments[place], settings)
    if "applied_settings" not in cfg:
        return [*arguments[:place], cfg.filename, *arguments[place + 1 :]]
    fit_to_data(cfg)
    write_config(apply_settings(cfg), complete := scratch / Path(cfg.filename).name)
    return [*arguments[:place], str(complete), *arguments[place + 1 :]]


def run_tool(package: str, name: str, arguments: Sequence[str]) -> None:
    known, name = tools(package), name.removeprefix("tools/").removesuffix(".py")
    script = known.get(name) or next((path for key, path in known.items() if key.endswith(f"/{name}")), None)
    if script is None:
        raise AerodetError(f"{package} has no tool {name!r}; `aerodet tool {package}` lists them")
    own = sys.argv
    with tempfile.TemporaryDirectory() as scratch:
        sys.argv = [str(script), *_with_complete_config(list(arguments), Path(scratch))]
        try:
            runpy.run_path(str(script), run_name="__main__")
        except ModuleNotFoundError as error:
            raise AerodetError(
                f"{package}'s {name} needs the package {error.name}: install it with pip"
            ) from error
        finally:
            sys.argv = own
