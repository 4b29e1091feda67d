"""Which split a file or folder name stands for."""

import re

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "trainval": "trainval",
}


def split_named(name: str) -> str | None:
    """By the one split word in it, as in `instances_val2017`."""
    found = {_SPLITS[word] for word in re.findall(r"[a-z]+", name.lower()) if word in _SPLITS}
    return found.pop() if len(found) == 1 else "trainval" if found == {"train", "val"} else None
