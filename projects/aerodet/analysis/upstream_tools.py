"""The scripts that MMDetection and MMYOLO ship, run in this process, where aerodet's parts are registered."""

import runpy
import sys
import tempfile
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from mmengine.config import DictAction

from aerodet.compat.config_paths import config_folder
from aerodet.errors import AerodetError
from aerodet.spec.config import complete, read_config, shipped_configs, write_config
from aerodet.spec.sections import is_stock
from aerodet.spec.settings import SETTINGS


def tools(package: str) -> dict[str, Path]:
    """Return the scripts of mmdet or mmyolo, by their path below the package's `tools`, without the suffix."""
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
    draft = read_config(arguments[place])
    options = {key: DictAction._parse_iterable(value) for key, value in (item.split("=", 1) for item in items)}
    done = complete(draft, [options], "train")  # which refuses an option that nothing reads
    if is_stock(draft.values) and options.keys().isdisjoint(SETTINGS):
        return [*arguments[:place], str(draft.path), *arguments[place + 1 :]]
    for note in done.notes:
        print(note)
    write_config(done.cfg, path := scratch / f"{draft.name}.py")
    return [*arguments[:place], str(path), *arguments[place + 1 :]]


def run_tool(package: str, name: str, arguments: Sequence[str]) -> None:
    """Run the script `name` of mmdet or mmyolo in this process, with the command-line `arguments`."""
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
