"""One run's folder within a sweep. docs/experiments.md specifies the files."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote

from aerodet.errors import AerodetError
from aerodet.files import read_json, write_text

FORMAT_VERSION = 1


def _read_result(file: Path) -> dict[str, Any]:
    result = read_json(file, dict)
    if (version := result.get("format_version")) != FORMAT_VERSION:
        raise AerodetError(f"{file}: has format {version}; this aerodet reads {FORMAT_VERSION}")
    if not {"protocol", "conf", "images", "figures", "class_AP50"} <= result.keys():
        raise AerodetError(f"{file}: is incomplete; delete it to score that run again")
    return result


@dataclass(frozen=True)
class RunFolder:
    """One training, and its result on `split`, which is None for the config's own test split."""

    path: Path
    split: str | None = None

    @classmethod
    def of(cls, out: Path, row: str, seed: int, split: str | None = None) -> "RunFolder":
        return cls(out.absolute() / row / f"seed{seed}", split)

    def __str__(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    @property
    def config(self) -> Path:
        return self.path / "input" / f"{self.path.parent.name}.py"

    @property
    def log(self) -> Path:
        return self.path / "console.log"

    @property
    def result_file(self) -> Path:
        return self.path / (f"result.{quote(self.split, safe='')}.json" if self.split else "result.json")

    def any_result(self) -> dict[str, Any] | None:
        """Return its result on some split, which shows that its training is over; None if there is none."""
        files = [*self.path.glob("result.json"), *sorted(self.path.glob("result.*.json"))]
        return _read_result(files[0]) if files else None

    def progress(self) -> str:
        """Return how far it has come.

        That is "new", "unfinished" or "finished"; or, once it is trained, "unscored" if it lacks a result on this
        split or has only that of release 0.2.0, and "lost" if it has neither that result nor any weights.
        """
        has_weights = any(self.path.glob("*.pth"))
        if self.result_file.exists():
            return "unscored" if has_weights and "resampled" not in self.result() else "finished"
        if self.any_result():
            return "unscored" if has_weights else "lost"
        return "unfinished" if has_weights else "new"

    def _holds(self, digest: str) -> bool:
        stamp = self.path / "input" / "digest"
        return stamp.is_file() and stamp.read_text().strip() == digest

    def _kept_for(self, digest: str) -> "RunFolder | None":
        """This run, or one of the same seed that was set aside, if it was made from `digest`."""
        aside = sorted(self.path.parent.glob(f"replaced/{self.path.name}_*"))
        runs = (RunFolder(path, self.split) for path in [self.path, *aside])
        return next((run for run in runs if run._holds(digest)), None)

    def state(self, digest: str) -> str:
        """Return the `progress` of the run for `digest`, or "changed" if only another run is here."""
        if (kept := self._kept_for(digest)) is None:
            return "changed" if self.path.exists() else "new"
        return kept.progress()

    def prepare(self, digest: str) -> None:
        """Make this the folder of the run for `digest`. Any other run in it is set aside, never deleted."""
        if (kept := self._kept_for(digest)) == self:
            return
        if self.path.exists():
            names = (self.path.parent / "replaced" / f"{self.path.name}_{number}" for number in count(1))
            aside = next(name for name in names if not name.exists())
            aside.parent.mkdir(exist_ok=True)
            self.path.rename(aside)
        if kept:
            kept.path.rename(self.path)
        else:
            write_text(self.path / "input" / "digest", digest)

    def result(self) -> dict[str, Any]:
        """Return its result on its split."""
        return _read_result(self.result_file)

    def failure(self) -> str:
        """Return the last line that the run printed."""
        text = self.log.read_text("utf-8", "replace") if self.log.exists() else ""
        return (text.strip().splitlines() or ["it printed nothing"])[-1].removeprefix("aerodet: error: ")
