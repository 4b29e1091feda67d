import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager

from aerodet.media import figures, fonts, notices, text
from aerodet.media.drawing import annotate, titled
from aerodet.media.images import read_image
from helpers import write


def forget_fonts():
    for cached in (fonts._installed_fonts, fonts._font_for, text._rendered, figures._family):
        cached.cache_clear()


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The only fonts installed are a broken one, and one that draws 车 and 人 as a solid square."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in ((0, 1000), (1000, 1000), (1000, 0)):
        pen.lineTo(corner)
    pen.closePath()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder([".notdef", "square"])
    builder.setupCharacterMap({ord("车"): "square", ord("人"): "square"})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (1000, 0), "square": (1000, 0)})
    builder.setupHorizontalHeader(ascent=1000, descent=0)
    builder.setupNameTable({"familyName": "Squares", "styleName": "Regular", "psName": "Squares"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(font := str(tmp_path / "squares.ttf"))
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [str(write(tmp_path / "a.ttf", "no")), font])
    monkeypatch.setattr(font_manager.fontManager, "ttflist", list(font_manager.fontManager.ttflist))
    monkeypatch.setattr(notices, "_said", set())
    forget_fonts()
    yield font
    forget_fonts()


def test_each_part_of_a_name_gets_a_font_that_has_it(installed, capsys):
    default = fonts._DEFAULT_FONT
    assert fonts.font_runs("车人 0.93 é машина") == [("车人", installed), (" 0.93 é машина", default)]
    picture = np.zeros((50, 100, 3), np.uint8)
    text.draw_text(picture, "车人", (10, 40), 1, (1, 2, 250))
    assert (picture[10:40, 10:70] == (1, 2, 250)).all() and picture.any(axis=2).sum() == 30 * 60
    assert not capsys.readouterr().err


def test_text_is_cut_at_the_pictures_edges(installed):
    for origin, pixels in (((-10, 5), 20 * 5), ((35, 40), 5 * 10), ((90, 90), 0), ((-90, -90), 0)):
        picture = np.zeros((20, 40, 3), np.uint8)
        text.draw_text(picture, "车", origin, 1, (255,) * 3)
        assert picture.all(axis=2).sum() == pixels


@pytest.mark.filterwarnings("error::UserWarning")
def test_plots_use_the_font(installed, tmp_path):
    with figures.chart(tmp_path / "a.png") as axes:
        axes.barh(["车人车"], [1], color="white")
        axes.tick_params(axis="y", labelcolor="red", labelsize=18)  # 30 pixels
    assert (read_image(tmp_path / "a.png") == (0, 0, 255)).all(axis=2).sum() == pytest.approx(3 * 30**2, rel=0.1)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_missing_font_is_reported_once(installed, tmp_path, capsys):
    picture = annotate(np.zeros((64, 96, 3), np.uint8), np.array([[5.0, 5, 30, 30]]), np.array([0]), ["차량"])
    titled(picture, "รถ caf\udce9\n.jpg")
    with figures.chart(tmp_path / "a.png", title="차량 caf\udce9"):
        pass
    (line,) = capsys.readouterr().err.splitlines()
    assert "no installed font has '차' (U+CC28" in line
