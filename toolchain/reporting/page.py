"""The report as one HTML page that needs nothing else."""

import base64
from pathlib import Path

import jinja2
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from kgc.formatting import cell
from kgc.reporting.figures import Report
from kgc.reporting.plots import as_bytes
from kgc.reporting.raster import raster_data


def render_page(reports: list[Report], plots: dict[str, Figure], entity: int) -> str:
    files, strict = jinja2.FileSystemLoader(Path(__file__).parent), jinja2.StrictUndefined
    environment = jinja2.Environment(loader=files, autoescape=True, undefined=strict)
    environment.filters["cell"] = cell
    environment.filters["si"] = lambda value, unit="": (
        EngFormatter(unit, places=1)(value) if unit or value >= 1e4 else cell(value)
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    first = reports[0]
    return environment.get_template("page.html").render(
        report=first.figures,
        reports=[each.figures for each in reports],
        settings=first.program.model.settings,
        trained=first.program.model.summary,
        graph=first.program.model.graph,
        headroom=first.program.target.headroom,
        plots={name: base64.b64encode(as_bytes(p, "svg")).decode() for name, p in plots.items()},
        raster=raster_data(first, entity) if first.timed else None,
    )
