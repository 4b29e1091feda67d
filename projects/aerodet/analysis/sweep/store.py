"""One run's folder within a sweep. docs/experiments.md specifies the files."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from aerodet.errors import AerodetError
from aerodet.files import read_json, write_text

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def of(cls, out: Path, row: str, seed: int) -> "RunFolder":
        return cls(out.absolute() / row / f"seed{seed}")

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
        return self.path / "result.json"

    def _holds(self, digest: str) -> bool:
        stamp = self.path / "input" / "digest"
        return stamp.is_file() and stamp.read_text().strip() == digest

    def _kept_for(self, digest: str) -> "RunFolder | None":
        """This run, or one of the same seed that was set aside, if it was made from `digest`."""
        aside = sorted(self.path.parent.glob(f"replaced/{self.path.name}_*"))
        return next((run for run in map(RunFolder, [self.path, *aside]) if run._holds(digest)), None)

    def state(self, digest: str) -> str:
        if (kept := self._kept_for(digest)) is None:
            return "changed" if self.path.exists() else "new"
        return "finished" if kept.result_file.exists() else "unfinished" if any(kept.path.glob("*.pth")) else "new"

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
        result = read_json(self.result_file, dict)
        if (version := result.get("format_version")) != FORMAT_VERSION:
            raise AerodetError(f"{self.result_file}: has format {version}; this aerodet reads {FORMAT_VERSION}")
        if not {"protocol", "conf", "images", "figures", "class_AP50"} <= result.keys():
            raise AerodetError(f"{self.result_file}: is incomplete; delete it to score that run again")
        return result

    def failure(self) -> str:
        """The last line that the run printed."""
        text = self.log.read_text("utf-8", "replace") if self.log.exists() else ""
        return (text.strip().splitlines() or ["it printed nothing"])[-1].removeprefix("aerodet: error: ")
