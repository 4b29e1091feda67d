import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent


def requirements(name: str) -> list[str]:
    lines = (ROOT / "requirements" / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [name for line in lines if (name := line.partition("#")[0].strip())]


setup(
    name="aerodet",
    version=re.findall(r'__version__ = "(.+)"', (ROOT / "projects/aerodet/__init__.py").read_text("utf-8"))[0],
    description="Small-object detection for drone imagery: PTCDet and CPDD-YOLOv8 for MMYOLO",
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="GPL-3.0-only",
    python_requires=">=3.11",  # compiled MMCV 2.0, which MMYOLO needs for its own ops, ends at 3.11
    packages=[*find_packages("projects"), "aerodet.configs", "aerodet.checkpoints"],
    package_dir={
        "aerodet": "projects/aerodet",
        "aerodet.configs": "configs",
        "aerodet.checkpoints": "checkpoints",
    },
    package_data={"aerodet.configs": ["**/*.py", "**/*.yml"], "aerodet.checkpoints": ["*.pth", "README.md"]},
    include_package_data=False,
    install_requires=requirements("runtime"),
    extras_require={
        name: requirements(name)
        for name in ("onnx", "openvino", "int8", "slurm", "timm", "supervision", "tests", "benchmarks")
    },
    entry_points={"console_scripts": ["aerodet = aerodet.cli:main"]},
)
