"""The trained models that come with aerodet."""

from pathlib import Path

from aerodet.compat.config_paths import CONFIG_DIR

CHECKPOINT_DIR = CONFIG_DIR.with_name("checkpoints")


def find_weights(name: str | Path) -> Path:
    """Return the file `name` if it exists; else the shipped model of that name, with or without `.pth`.

    A name that is neither comes back as a path, for its reader to report.
    """
    path = Path(name).expanduser()
    shipped = CHECKPOINT_DIR / f"{path.name.removesuffix('.pth')}.pth"
    by_name = path.parent in (Path(), Path(CHECKPOINT_DIR.name))
    return shipped if by_name and not path.exists() and shipped.is_file() else path
