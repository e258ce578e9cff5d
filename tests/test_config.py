import json
from pathlib import Path

import pandas as pd
import pytest
import yaml
from helpers import ROOT, write_sheet
from reference import build_reference_files

from icebed.batch.planning import read_glaciers
from icebed.exceptions import InputError
from icebed.inputs.sheet import read_sheet, sanitize_directory_name
from icebed.settings import Settings, resolve_settings


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"metod": "icebed"}, "Did you mean `method`"),
        ({"transfer": {"from_sheet": True, "networks": "a.json"}}, "not valid. Set `transfer.from_sheet` or"),
        ({"training": {"solver": {"epoch": 3}}}, "Did you mean `training.solver.epochs`"),
        ({"runs": 3}, "Did you mean `training.runs`"),
        ({"training": {"folds": 2}}, "`training.folds` is 2"),
        ({"method": "haq"}, "'icebed' or 'haq2021'"),
        ({"method": "haq2021", "transfer": {"from_sheet": True}}, "needs the method `icebed`"),
    ],
)
def test_bad_settings_are_refused(config, message):
    with pytest.raises(InputError, match=message):
        resolve_settings(config)


def test_the_users_settings_lie_over_the_preset():
    solver = resolve_settings({"method": "haq2021", "training": {"solver": {"patience": 9}}}).training.solver
    assert (solver.patience, solver.epochs, solver.damping) == (9, 1000, 1e-3)


def test_the_shipped_config_is_the_defaults_and_the_reference_is_current():
    config = yaml.safe_load((ROOT / "config/config.yaml").read_text())
    assert resolve_settings(config) == Settings()
    for path, text in build_reference_files().items():
        assert (ROOT / path).read_text() == text, "run `make reference`"


@pytest.mark.parametrize(
    "content",
    [
        "name\toutline\tdem\n007\tmes données/é.shp\t~/dem.tif\n".encode(),
        "My glaciers\r\n\r\n Name ; OUTLINE ;dem;;\r\n;;;;\r\n 007 ; mes données\\é.shp ;~/dem.tif;;\r\n".encode(
            "cp1252"
        ),
        '# a note, with commas\ndem,name,outline\n~/dem.tif,007,"mes données/é.shp"\n# b,c,d\n'.encode("utf-8-sig"),
        "name\toutline\tdem\n007\tmes données/é.shp\t~/dem.tif\n".encode("utf-16"),
        "id,name,outline,dem,gpr\n#1,007,mes données/é.shp,~/dem.tif,NA\n".encode(),
        "xlsx",
    ],
)
def test_any_form_of_sheet(tmp_path, content):
    path = tmp_path / ("sheet.xlsx" if content == "xlsx" else "sheet.csv")
    if content == "xlsx":
        pd.DataFrame({"name": ["007"], "outline": "mes données/é.shp", "dem": "~/dem.tif"}).to_excel(path, index=False)
    else:
        path.write_bytes(content)
    (glacier,) = read_sheet(path).glaciers
    assert glacier.gpr is None
    assert (glacier.name, glacier.outline, glacier.dem) == (
        "007",
        f"{tmp_path}/mes données/é.shp",
        f"{Path.home()}/dem.tif",
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"name": "a", "outline": "o", "grp": "r"}], "`grp` is unknown. Did you mean `(gpr|group)`"),
        ([{"name": "a", "outline": "o", "velocty": ""}], "Did you mean `velocity`"),
        ([{"name": "a", "outline": "o", "DEM file": "d"}], "Did you mean `dem`"),
        ([{"name": "a", "outline": "o", "radar": "r"}], "Did you mean `gpr`"),
        ([{"name": "a", "outline": "o", "survey": "points.csv"}], "`survey` is unknown"),
        ([{"name": "a", "dem": "d"}], "`outline` is missing"),
        (
            [{"name": "a", "outline": ""}, {"name": "b", "outline": "o", "terminus": "x"}],
            "(?s)Row 2.*`outline` is empty.*Row 3",
        ),
        ([{"name": "a", "outline": "o"}] * 2, "would share one results directory"),
        ([{"name": n, "outline": "o"} for n in ("Mera", "mera")], "would share"),
        ([{"name": n, "outline": "o"} for n in ("a/b", "a_b")], "would share"),
        ([{"name": "Summary.csv", "outline": "o"}], "icebed's own results"),
    ],
)
def test_bad_sheets_are_refused(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read_glaciers(write_sheet(tmp_path / "sheet.tsv", *rows))


@pytest.mark.parametrize(
    "name", ["..", ".", "../up", "/etc/x", "a\\b", "{x}", "$(ls)", "`ls`;", ".icebed", "a\nb", "冰" * 200]
)
def test_a_name_is_one_plain_directory(tmp_path, name):
    directory = tmp_path / sanitize_directory_name(name)
    directory.mkdir()
    assert (
        directory.resolve().parent == tmp_path
        and not set(directory.name) & set("{}$`;\\\n")
        and directory.name[0] != "."
    )


def test_columns_of_notes_are_ignored_and_named_once(tmp_path, capsys):
    rows = [{"name": name, "outline": "o", "Remarks": "in July, by sledge", "dem_source": "SRTM"} for name in "ab"]
    assert len(read_glaciers(write_sheet(tmp_path / "sheet.tsv", *rows))) == 2
    assert capsys.readouterr().err.count("Remarks, dem_source") == 1


def test_a_short_sheet_keeps_its_letters_and_the_group_na(tmp_path):
    row = {"name": "Ålfotbreen", "outline": "o", "dhdt": "−0.5", "group": "NA", "gpr_offset": "1.250,5"}
    (glacier,) = read_glaciers(write_sheet(tmp_path / "sheet.tsv", row))
    assert (glacier.name, glacier.dhdt, glacier.group) == ("Ålfotbreen", -0.5, "NA")
    assert glacier.gpr_offset == 1250.5


def test_settings_are_stored_alike_before_and_after_a_job_reads_them():
    stored = json.dumps(resolve_settings({}).model_dump())
    assert json.dumps(resolve_settings(json.loads(stored)).model_dump()) == stored


def test_one_setting_selects_the_method():
    assert resolve_settings({"targets": {"source": "valley"}}) == resolve_settings({"method": "haq2021"})
    assert resolve_settings({"method": "icebed", "targets": {"source": "physics"}}) == resolve_settings({})
    with pytest.raises(InputError, match=r"`targets.source: physics` contradicts `method: haq2021`"):
        resolve_settings({"method": "haq2021", "targets": {"source": "physics"}})
