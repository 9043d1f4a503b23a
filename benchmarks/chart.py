"""Draws docs/ranking.svg from the first table of docs/ranking.md.

python -m benchmarks.chart
"""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
_LABELS, _PANEL, _FULL, _ROW, _TOP = 215, 300, 260, 28, 44


def draw(rows: list[tuple[str, ...]]) -> str:
    width, height = _LABELS + 2 * _PANEL, _TOP + _ROW * len(rows) + 10
    shapes = [f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>']
    for panel, workload in enumerate(("facts", "turns")):
        shapes.append(f'<text x="{_LABELS + panel * _PANEL}" y="26" font-weight="600">recall@10, {workload}</text>')
    for row, (name, *figures) in enumerate(rows):
        y, colour = _TOP + row * _ROW, "#1a66d2" if name.startswith("hanzo") else "#a9b1bb"
        shapes.append(f'<text x="{_LABELS - 12}" y="{y + 14}" text-anchor="end">{escape(name.replace("`", ""))}</text>')
        for panel, figure in enumerate(figures):
            x, length = _LABELS + panel * _PANEL, round(float(figure) * _FULL)
            shapes.append(f'<rect x="{x}" y="{y}" width="{length}" height="19" fill="{colour}"/>')
            shapes.append(f'<text x="{x + length + 6}" y="{y + 14}">{figure}</text>')
    head = f'viewBox="0 0 {width} {height}" width="{width}" font-family="sans-serif" font-size="13" fill="#1f2328"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {head}>', *shapes, "</svg>\n"])


if __name__ == "__main__":
    table = (DOCS / "ranking.md").read_text().partition("| recall@10 |")[2].partition("\n\n")[0].replace("*", "")
    (DOCS / "ranking.svg").write_text(draw(re.findall(r"^\| (.+?) \| ([\d.]+) \| ([\d.]+) \|", table, re.MULTILINE)))
