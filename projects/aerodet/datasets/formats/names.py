"""What names stand for: the split in a file's or folder's name, and a class's name as it is meant."""

import re
import unicodedata

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "trainval": "trainval",
}
_FILLERS = {"list", "set", "split", "images", "files", "ids"}
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff"))


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", name.lower())


def split_named(name: str) -> str | None:
    """Return the split whose word is in `name`, as in `instances_val2017`; None if there is none, or a doubt."""
    found = {_SPLITS[word] for word in _words(name) if word in _SPLITS}
    if found == {"train", "val"}:
        return "trainval"
    return found.pop() if len(found) == 1 else None


def only_split_named(name: str) -> str | None:
    """Return the `split_named` if `name` says nothing else, as `val_list` does and `car_val` does not."""
    return split_named(name) if all(word in _SPLITS or word in _FILLERS for word in _words(name)) else None


def class_name(text: str) -> str:
    """Return one spelling for names that look alike: single spaces, composed accents, nothing invisible."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())
