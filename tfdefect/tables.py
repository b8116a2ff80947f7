"""Tables for terminals and notebooks. The first row is the header."""

from collections.abc import Sequence

from jinja2 import Template
from tabulate import tabulate

_NOTEBOOK = Template(
    "{% for line in lines %}<p>{{ line }}</p>{% endfor %}<table>{% for row in rows %}{% set first = loop.first %}<tr>"
    "{% for cell in row %}{% if first %}<th>{{ cell }}</th>{% else %}<td>{{ cell }}</td>{% endif %}{% endfor %}"
    "</tr>{% endfor %}</table>",
    autoescape=True,
)


def notebook_html(lines: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Sentences, then the table."""
    return _NOTEBOOK.render(lines=lines, rows=rows)


def text_table(rows: Sequence[Sequence[str]], style: str = "plain") -> str:
    """With names to the left and figures to the right, in one of tabulate's styles."""
    headers = () if style == "plain" else "firstrow"
    return tabulate(rows, headers, style, disable_numparse=True, colglobalalign="right", colalign=["left"])
