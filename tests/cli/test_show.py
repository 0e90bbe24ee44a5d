"""The command that draws one case of saved results."""

import matplotlib.style
import numpy as np
import pytest

import aortaseg_metrics as am
from aortaseg_metrics.cli.show import show
from aortaseg_metrics.io.volumes import read_volume

from ..support.reports import pair, stored_as


def test_show_draws_a_case_from_its_masks_or_else_from_its_files(tmp_path):
    for name, array in zip(("pred", "ref"), pair(), strict=True):
        (tmp_path / name).mkdir()
        stored_as(array, "LPS").to_filename(tmp_path / name / "case_7.nii")
    results = am.evaluate_folders(tmp_path / "pred", tmp_path / "ref", out=tmp_path / "kept")
    results.records[0].masks = None
    am.save_results(results, tmp_path / "dropped")
    for folder, users_theme in (("kept", {}), ("dropped", ["dark_background", {"savefig.bbox": "tight"}])):
        with matplotlib.style.context(users_theme):
            show(tmp_path / folder, "case_7.nii", tmp_path / folder)
    for name in ("case_7.png", "case_7_errors.seg.nrrd"):
        assert (tmp_path / "kept" / name).read_bytes() == (tmp_path / "dropped" / name).read_bytes()
    assert np.bincount(read_volume(tmp_path / "kept/case_7_errors.seg.nrrd")[0].ravel())[1:].tolist() == [6, 4]

    with pytest.raises(am.InputError, match="Did you mean 'case_7'"):
        show(tmp_path / "kept", "case7", tmp_path)
    stored_as(pair()[1], "LPS").to_filename(tmp_path / "pred/case_7.nii")
    with pytest.raises(am.InputError, match="changed since it was scored"):
        show(tmp_path / "dropped", "case_7", tmp_path)
    (tmp_path / "case_7.png").write_text("mine")
    with pytest.raises(am.InputError, match="did not write it"):
        show(tmp_path / "kept", "case_7", tmp_path)
