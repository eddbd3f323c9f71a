from LungReconLib.anatomy.names import meaning_of


def test_lobe_is_found_by_name():
    assert meaning_of("lung_upper_lobe_left").role == "upper"
