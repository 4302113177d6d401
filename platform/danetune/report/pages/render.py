"""A page as one HTML file that needs nothing else."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from danetune.report.pages.blocks import Page
from danetune.report.pages.figures import figure_json
from danetune.report.sheets import printable

_LIBRARY = "<!-- plotly.js -->"


def render(page: Page) -> bytes:
    # The library is most of the file, and is spliced in as bytes to save copying it as text.
    before, _, after = _template().render(page=page).partition(_LIBRARY)
    library = [b"<script>", _plotly(), b"</script>"] if page.has_charts else []
    return b"".join([before.encode(), *library, after.encode()])


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_legible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["figure_json"] = figure_json
    return environment.get_template("page.html")


def _legible(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _plotly() -> bytes:
    """The script that Plotly's package ships, found without importing that."""
    package = find_spec("plotly")
    assert package
    assert package.origin
    return Path(package.origin).with_name("package_data").joinpath("plotly.min.js").read_bytes()
