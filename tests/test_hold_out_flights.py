import sys

from helpers import ROOT, run, write


def test_no_flight_is_in_both_splits_and_every_frame_is_in_one(tmp_path):
    names = {f"{flight:07}_{frame:05}_d" for flight in range(60) for frame in range(1 + flight % 3)}
    names |= {f"9999999_{frame:05}_d" for frame in range(80)}
    for name in names:
        write(tmp_path / f"train/images/{name}.jpg", name)
        write(tmp_path / f"train/annotations/{name}.txt", name)
    command = [sys.executable, ROOT / "tools/hold_out_flights.py", tmp_path / "train", tmp_path / "flights"]
    run(*command)

    train, val = (
        {label.read_text() for label in (tmp_path / f"flights/VisDrone2019-DET-{split}/annotations").iterdir()}
        for split in ("train", "val")
    )
    assert train | val == names and 20 <= len(val) <= 22
    assert not {name[:7] for name in train} & {name[:7] for name in val}
    assert {image.read_text() for image in tmp_path.glob("flights/*-val/images/*")} == val
    assert "name a new folder" in run(*command, check=False).stderr
