import json

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.warp import transform as reproject

from aerodet import Detector
from aerodet.media.drawing import annotate, palette
from aerodet.media.geography import Georeference
from aerodet.media.rasters import Raster
from helpers import cli, failure, write_picture
from squares import squares_runtime, use_runtime

UTM = Affine(0.1, 0, 404000, 0, -0.1, 3285000)


@pytest.fixture(autouse=True)
def _model_of_squares(monkeypatch):
    use_runtime(monkeypatch, squares_runtime())


def geotiff(path, crs="EPSG:32617", transform=UTM, width=320, height=192):
    """With one red patch, from (40, 30) to (60, 46)."""
    pixels = np.full((3, height, width), 120, np.uint8)
    pixels[:, 30:46, 40:60] = np.reshape([255, 0, 0], (3, 1, 1))
    with rasterio.open(path, "w", "GTiff", width, height, 3, crs, transform, "uint8") as file:
        file.write(pixels)
    return path


def area(ring):
    x, y = (np.array(ring) - ring[0]).T
    return (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def features(folder):
    collection = json.loads((folder / "results.geojson").read_text())
    assert collection.keys() == {"type", "features"} and collection["type"] == "FeatureCollection"
    return collection["features"]


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32617", UTM),
        ("EPSG:32756", Affine(0.042, 0.038, 334000, 0.027, -0.059, 6252000)),
        ("EPSG:2263", Affine(0.3, 0, 988000, 0, 0.3, 212000)),  # in feet, with south at the top
        ("EPSG:31467", Affine(0.1, 0, 3513000, 0, -0.1, 5404000)),  # whose first axis is the northing
        ("EPSG:4326", Affine(1e-6, 0, 8.5, 0, -1e-6, 47.4)),
    ],
)
def test_a_box_becomes_an_anticlockwise_polygon_on_its_pixels(tmp_path, crs, transform):
    path = geotiff(tmp_path / "a.tif", crs, transform)
    assert cli("detect", "m.pth", path, "--format", "geojson", "--out", tmp_path / "out", "--no-pictures") == 0
    (feature,) = features(tmp_path / "out")
    assert feature["properties"] == {"class": "red", "score": 0.9, "file": str(path)}
    (ring,) = feature["geometry"]["coordinates"]
    assert feature["geometry"]["type"] == "Polygon" and ring[0] == ring[4] and area(ring) > 0
    on_map = [*reproject("EPSG:4326", crs, *np.transpose(ring[:4])), np.ones(4)]
    pixels = np.linalg.solve(np.reshape(transform, (3, 3)), on_map)[:2].T
    assert sorted(np.round(pixels, 1).tolist()) == [[40, 30], [40, 46], [60, 30], [60, 46]]


def test_web_mercator_follows_its_formula(tmp_path):
    place = Georeference(tmp_path, Affine(2, 0, 1e6, 0, -2, 5e6), CRS.from_epsg(3857))
    ring = place.geometries(np.array([[10, 20, 30, 50]]))[0]["coordinates"][0]
    assert ring[0] == pytest.approx(
        np.degrees([1000020 / 6378137, np.arctan(np.sinh(4999960 / 6378137))]), abs=1e-8
    )


@pytest.mark.parametrize("crs", [32760, 3832, 4326])
def test_the_antimeridian_cuts_a_box_in_two(tmp_path, crs):
    (x,), (y,) = reproject("EPSG:4326", CRS.from_epsg(crs), [180], [-16.8])
    pixel = 1e-6 if crs == 4326 else 0.1
    place = Georeference(tmp_path, Affine(pixel, 0, x - 50 * pixel, 0, -pixel, y), CRS.from_epsg(crs))
    west, across, east = place.geometries(np.array([[0, 0, 20, 16], [45, 0, 65, 16], [70, 0, 90, 16]]))
    assert [each["type"] for each in (west, across, east)] == ["Polygon", "MultiPolygon", "Polygon"]
    assert west["coordinates"][0][0][0] > 179.99 and -180 < east["coordinates"][0][0][0] < -179.99
    rings = [np.array(ring) for (ring,) in across["coordinates"]]
    assert [np.abs(ring[:, 0]).max() for ring in rings] == [180, 180] and min(map(area, rings)) > 0
    assert sum(map(area, rings)) == pytest.approx(area(west["coordinates"][0]), rel=1e-3, abs=0)


def test_a_box_round_the_pole_covers_every_longitude(tmp_path):
    place = Georeference(tmp_path, Affine(1, 0, -10, 0, -1, 10), CRS.from_epsg(3031))
    rings = [np.array(ring) for (ring,) in place.geometries(np.array([[0, 0, 20, 20]]))[0]["coordinates"]]
    assert sum(np.ptp(ring[:, 0]) for ring in rings) == pytest.approx(360)
    assert [ring[:, 1].min() for ring in rings] == [-90, -90]


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_what_has_no_place_is_refused_by_name(tmp_path, capsys):
    causes = {
        write_picture(tmp_path / "in/a.jpg"): "is not a georeferenced TIFF",
        geotiff(tmp_path / "in/b.tif", None, None): "no geotransform",
        geotiff(tmp_path / "in/c.tif", None): "names no coordinate system",
        geotiff(tmp_path / "in/d.tif", 'LOCAL_CS["site",UNIT["metre",1]]'): "cannot be converted",
        geotiff(tmp_path / "in/e.tif", "EPSG:4326"): "cannot be converted",
    }
    flags = ["--format", "geojson", "--format", "visdrone", "--out", tmp_path / "out"]
    for path, cause in causes.items():
        message = failure(capsys, "detect", "m.pth", path, *flags)
        assert path.name in message and cause in message and not (tmp_path / "out").exists()
    placed = geotiff(tmp_path / "in/f.tif")
    assert cli("detect", "m.pth", tmp_path / "in", *flags) == 1
    assert capsys.readouterr().err.count("left out of results.geojson") == 5
    assert [each["properties"]["file"] for each in features(tmp_path / "out")] == [str(placed)]
    assert len(list((tmp_path / "out/results").glob("*.txt"))) == 6


def test_a_large_tiff_is_passed_on_open_and_drawn_as_an_overview(tmp_path, monkeypatch):
    for module in ("media.inputs", "inference.sources"):
        monkeypatch.setattr(f"aerodet.{module}.LARGE_PIXELS", 10**5)
    monkeypatch.setattr("aerodet.media.drawing._OVERVIEW_SIDE", 1280)
    path, detector, given = geotiff(tmp_path / "a.tif", width=2560, height=320), Detector("m.pth", tile=320), []
    run = type(detector.predictor).run
    monkeypatch.setattr(type(detector.predictor), "run", lambda *args: given.extend(args[1]) or run(*args))
    assert cli("detect", "m.pth", path, "--tile", 320, "--format", "yolo", "--out", tmp_path / "out") == 0
    result = detector(path)
    assert [type(image) for image in given] == [Raster, Raster] and result.boxes.tolist() == [[40, 30, 60, 46]]
    assert np.loadtxt(tmp_path / "out/results/a.txt")[1:3] == pytest.approx([50 / 2560, 38 / 320], abs=1e-6)
    assert cv2.imread(str(tmp_path / "out/pictures/a.jpg")).shape == result.picture().shape
    assert result.picture().shape[1] == 1280 and tuple(result.picture()[23, 25, ::-1]) == palette(1)[0]


def test_in_an_overview_an_object_below_a_pixel_is_a_dot():
    corners = np.array([[20000, 1000, 20008, 1006.0]] * 30)
    picture = annotate(np.zeros((400, 4000, 3), np.uint8), corners, np.zeros(30, int), ["a"], size=(40000, 4000))
    rows, columns = picture[:400].any(2).nonzero()
    assert (rows.mean(), columns.mean(), np.ptp(rows)) == (100, 2000, 8)
