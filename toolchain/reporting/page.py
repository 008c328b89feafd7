"""The report as one HTML page that needs nothing else."""

import base64
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from kgc.formatting import cell, figure, title
from kgc.reporting import lines
from kgc.reporting.figures import Report
from kgc.reporting.plots import as_bytes
from kgc.reporting.raster import raster_data
from kgc.runtime.labels import as_labelled


def render_page(reports: list[Report], plots: dict[str, Figure], entity: int) -> str:
    files = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=files, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"cell": cell, "title_of": title}
    environment.globals |= {
        "figure": figure,
        "headlines": lines.headlines,
        "busiest": lines.busiest,
    }
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    first = reports[0]
    figures = [as_labelled(each.figures, each.figures.get("labels", {})) for each in reports]
    return environment.get_template("page.html").render(
        report=figures[0],
        reports=figures,
        names=lines.names_of(figures),
        tables=lines.tables(figures),
        models=[each.program.model for each in reports],
        entities=len(first.program.model.graph.entities),
        headroom=first.program.target.headroom,
        plots={name: base64.b64encode(as_bytes(p, "svg")).decode() for name, p in plots.items()},
        raster=raster_data(first, entity) if first.timed else None,
    )
