import pytest

from LungReconLib.core.names import Meaning, meaning_for, meaning_of


@pytest.mark.parametrize(
    ("name", "role", "side"),
    [
        ("lung_upper_lobe_left", "upper", "left"),
        ("lung_middle_lobe_right", "middle", "right"),
        ("superior lobe of right lung", "upper", "right"),
        ("Inferior lobe of left lung", "lower", "left"),
        ("right lower lobe", "lower", "right"),
        ("Middle lobe", "middle", "right"),
        ("RUL", "upper", "right"),
        ("LeftLung", "lung", "left"),
        ("lungs", "lung", None),
        ("lung_vessels", "vessels", None),
        ("vesselmask", "vessels", None),
        ("Vessels right", "vessels", "right"),
        ("Inflated left", "lung", "left"),
        ("Emphysema right upper lobe", "upper", "right"),
        ("pulmonary_artery", "arteries", None),
        ("right superior pulmonary vein", "veins", "right"),
        ("lung_trachea_bronchia", "airways", None),
        ("lung_airways_wall", "airways", None),
        ("airways and bronchi", "airways", None),
        ("bronchialTree", "airways", None),
        ("right upper lobe bronchus", "airways", "right"),
        ("lung_nodules", "tumor", None),
        ("Tumour_2", "tumor", None),
    ],
)
def test_the_names_that_tools_give_are_understood(name, role, side):
    assert meaning_of(name) == Meaning(role, side)


@pytest.mark.parametrize(
    "name",
    [
        "liver_vessels",
        "liver_tumor",
        "subclavian_artery_right",
        "inferior_vena_cava",
        "portal_vein_and_splenic_vein",
        "Emphysema right upper half",
        "Inflated right upper",
        "lung_covid_infiltrate",
        "right lobe of liver",
        "chest wall",
        "Segment_1",
        "",
    ],
)
def test_other_structures_get_no_role(name):
    assert meaning_of(name) is None


def test_a_margin_cloned_from_a_tumor_is_not_a_tumor():
    mass = "List~SCT^49755003^Morphologically Altered Structure~SCT^4147007^Mass~^^~Codes~^^~^^"
    assert meaning_for("resection margin", mass) is None
    assert meaning_for("Mass", mass) == Meaning("tumor")
