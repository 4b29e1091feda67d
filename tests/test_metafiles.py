import pytest
import yaml

from aerodet import load_config
from aerodet.analysis.cost import count
from aerodet.spec.config import shipped_configs
from helpers import ROOT


@pytest.mark.parametrize("family", ["aerodet", "baselines", "cpdd", "ptcdet"])
def test_a_metafile_lists_its_family_with_the_measured_costs(family):
    content = yaml.safe_load((ROOT / "configs" / family / "metafile.yml").read_text())
    shipped = {name for name, path in shipped_configs().items() if path.parent.name == family}
    assert {model["Name"] for model in content["Models"]} == {
        name for name in shipped if family == "aerodet" or name.endswith("_visdrone")
    }
    for model in content["Models"]:
        assert (ROOT / model["Config"]).stem == model["Name"] and (
            ROOT / content["Collections"][0]["README"]
        ).exists()
        cost = count(load_config(ROOT / model["Config"]).model, (128, 128))
        assert model["Metadata"]["Parameters"] == cost["parameters"]
        assert model["Metadata"]["FLOPs"] == pytest.approx(25 * cost["gflops"] * 1e9, rel=0.01)
