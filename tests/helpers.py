import csv
import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely
from pyproj import Transformer

import icebed
from icebed.inputs.sheet import parse_glacier
from icebed.inputs.vectors import project_geometry
from icebed.records.grid import Grid
from icebed.records.site import Site
from icebed.settings import merge_config, resolve_settings
from icebed.sites.load import load_site
from icebed.stages import compute_value
from icebed.synthetic import CRS, SNOUT, ValleyGlacier

ROOT = Path(__file__).parents[1]
VALLEY = ValleyGlacier()
LARGE_SHEET_PATCH = "import icebed.batch.planning; icebed.batch.planning.MAX_DEFAULT_REPORTS = 1"
QUICK = {"training": {"runs": 2}}


def estimate_quickly(settings=None, **cells):
    return icebed.estimate(**cells, settings=merge_config(QUICK, settings or {}))


def get_summary(dataset):
    return json.loads(dataset.summary_json)


def sample_layer(dataset, points, layer="thickness"):
    import xarray

    x, y = (xarray.DataArray(axis) for axis in np.asarray(points, float).T)
    return dataset[layer].sel(x=x, y=y, method="nearest").values


def load_test_site(settings=None, **cells):
    glacier = parse_glacier({"name": "test"} | {k: str(v) for k, v in cells.items() if v is not None}, Path.cwd())
    return load_site(glacier, glacier.dem.split("|"), resolve_settings(settings or {}))


def compute_for_model(name, training_set, settings, prepared=None, **inputs):
    """Return one model's value of the stages, such as `ensembles`. `inputs` replace its earlier ones."""
    values = {key: {"model": value} for key, value in (inputs | {"training_sets": training_set}).items()}
    return compute_value(name, values | {"prepared": prepared}, settings)["model"]


def fit_ensemble(training_set, settings):
    return compute_for_model("ensembles", training_set, settings)


def build_site(outline, surface, spacing=20, margin=1600, **more):
    """A site from an outline and a function of points, with no files."""
    grid = Grid.from_bounds(CRS, outline.bounds, spacing, margin)
    heights = surface(grid.to_points(*np.indices(grid.shape))).astype(np.float32)
    rest = {"neighbours": shapely.Polygon(), "water": np.zeros(grid.shape, bool)} | more
    return Site(grid, heights, grid.rasterize(outline), outline, **rest)


def write_raster(path, values, transform, crs=CRS, scale=None, unit=None, **profile):
    height, width = values.shape
    with rasterio.open(path, "w", "GTiff", width, height, 1, crs, transform, values.dtype, **profile) as raster:
        raster.write(values, 1)
        if scale:
            raster.scales = (scale,)
        if unit:
            raster.units = (unit,)
    return path


def write_vector(path, shapes, crs=CRS, to=None, layer=None, **columns):
    shapes = project_geometry(np.array(shapes, object), crs, to or crs)
    arrays = [np.array(v, object if isinstance(v[0], str) else None) for v in columns.values()]
    kind = shapes[0].geom_type + " Z" * shapes[0].has_z if len({s.geom_type for s in shapes}) == 1 else "Unknown"
    pyogrio.raw.write(
        path,
        shapely.to_wkb(shapes),
        arrays,
        list(columns),
        layer=layer,
        geometry_type=kind,
        crs=to or crs,
        driver="KML" if path.suffix == ".kml" else None,
    )
    return path


def write_geoparquet(path, shapes, **columns):
    import pyarrow.parquet
    from pyproj import CRS as ProjCRS

    column = {"encoding": "WKB", "geometry_types": [], "crs": ProjCRS(CRS).to_json_dict()}
    metadata = {"geo": json.dumps({"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": column}})}
    pyarrow.parquet.write_table(pyarrow.table(columns | {"geometry": shapely.to_wkb(shapes)}, metadata=metadata), path)
    return path


def write_sheet(path, *rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(dict.fromkeys(key for row in rows for key in row)), delimiter="\t")
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_csv(path, delimiter=","):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream, delimiter=delimiter))


def read_raster(path):
    with rasterio.open(path) as raster:
        return raster.read(1, masked=True)


def run_command(name, *arguments, cwd=ROOT, ok=True, **options):
    """Run a program of this environment, and give all that it printed."""
    with start_command(name, *arguments, cwd=cwd, **options) as process:
        stdout = process.communicate()[0]
    assert (process.returncode == 0) == ok, stdout
    return stdout


def start_command(name, *arguments, cwd=ROOT, under=(), **options):
    """A program of this environment, left running. `under` is a command that sets its limits."""
    command = [*under, Path(sys.executable).with_name(name), *map(str, arguments)]
    return subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def build_patched_environment(tmp_path, code):
    """An environment in which every Python first runs `code`."""
    (tmp_path / "sitecustomize.py").write_text(code)
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tmp_path, ROOT / "src")))}


def build_run_arguments(sheet, out, *more, **settings):
    config = Path(out).with_name(f"{Path(out).name}.json")
    config.write_text(json.dumps(merge_config(QUICK, settings)))
    return ["run", sheet, *more, "--out", out, "--configfile", config]


def run_workflow(sheet, out, *more, ok=True, **settings):
    """`icebed run` with few runs and no report, giving Snakemake's log."""
    return run_command(
        "icebed", *build_run_arguments(sheet, out, *more, "--log", **{"report": False} | settings), ok=ok
    )


def count_jobs(log):
    """The table of job counts at the top of Snakemake's log."""
    if "Job stats:" not in log:
        return {}
    lines = log.split("Job stats:")[1].split("\ntotal")[0].splitlines()[3:]
    return {line.split()[0]: int(line.split()[1]) for line in lines}


@contextmanager
def serve_directory(directory, errors=(), ranges=False):
    """A loopback server of a directory, and the paths asked of it. Each error spoils one answer: a status, or `cut`."""
    requested_paths, errors = [], list(errors)

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            error = errors.pop(0) if errors else None
            if error == "cut":
                self.send_response(200)
                self.send_header("Content-Length", "1000")
                self.end_headers()
                self.wfile.write(b"half")
            elif error == "busy":
                self.send_response(503)
                self.send_header("Retry-After", "1")
                self.end_headers()
            elif error:
                self.send_error(error)
            elif ranges and "Range" in self.headers and (path := Path(self.translate_path(self.path))).is_file():
                content, (first, last) = path.read_bytes(), map(int, self.headers["Range"][6:].split("-"))
                self.send_response(206)
                self.send_header("Content-Range", f"bytes {first}-{min(last, len(content) - 1)}/{len(content)}")
                self.end_headers()
                self.wfile.write(content[first : last + 1])
            else:
                super().do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requested_paths
        finally:
            server.shutdown()


LARGE, SMALL = (
    shapely.box(*SNOUT - (900, 0), *SNOUT + (900, 6000)),
    shapely.box(*SNOUT + (-900, 6000), *SNOUT + (900, 7200)),
)
DIVIDE = SNOUT + np.column_stack([np.arange(-800, 801, 50), np.full(33, 6000)])


def write_radar(path, points, thickness):
    lon, lat = Transformer.from_crs(CRS, "EPSG:4326", always_xy=True).transform(*points.T)
    np.savetxt(path, np.column_stack([lon, lat, thickness]), delimiter=",", header="lon,lat,thickness (m)", comments="")
    return path


def find_serious_violations(page):
    """Return the rules of axe-core that a browser's page breaks seriously or critically, with the first offender."""
    from axe_playwright_python.sync_playwright import Axe

    violations = Axe().run(page, options={"preload": False, "resultTypes": ["violations"]}).response["violations"]
    return [(each["id"], each["nodes"][0]["html"]) for each in violations if each["impact"] in ("serious", "critical")]
