"""Draws docs/ranking.svg and docs/speed.svg from the tables of their pages.

python -m benchmarks.chart
"""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
_LABELS, _PANEL, _FULL, _ROW, _TOP = 230, 300, 250, 28, 44


def draw(titles: tuple[str, str], rows: list[tuple[str, ...]], full: float) -> str:
    width, height = _LABELS + 2 * _PANEL, _TOP + _ROW * len(rows) + 10
    shapes = [f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>']
    for panel, title in enumerate(titles):
        shapes.append(f'<text x="{_LABELS + panel * _PANEL}" y="26" font-weight="600">{title}</text>')
    for row, (name, *figures) in enumerate(rows):
        y, colour = _TOP + row * _ROW, "#1a66d2" if name.startswith("hanzo") else "#a9b1bb"
        shapes.append(f'<text x="{_LABELS - 12}" y="{y + 14}" text-anchor="end">{escape(name.replace("`", ""))}</text>')
        for panel, figure in enumerate(figures):
            x, length = _LABELS + panel * _PANEL, round(float(figure) / full * _FULL)
            shapes.append(f'<rect x="{x}" y="{y}" width="{length}" height="19" fill="{colour}"/>')
            shapes.append(f'<text x="{x + length + 6}" y="{y + 14}">{figure}</text>')
    head = f'viewBox="0 0 {width} {height}" width="{width}" font-family="sans-serif" font-size="13" fill="#1f2328"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {head}>', *shapes, "</svg>\n"])


if __name__ == "__main__":
    table = (DOCS / "ranking.md").read_text().partition("| recall@10 |")[2].partition("\n\n")[0].replace("*", "")
    rows = re.findall(r"^\| (.+?) \| ([\d.]+) \| ([\d.]+) \|", table, re.MULTILINE)
    (DOCS / "ranking.svg").write_text(draw(("recall@10, facts", "recall@10, turns"), rows, 1))
    table = (DOCS / "speed.md").read_text()
    rows = re.findall(r"^\| 10,000 \| (.+?) \| [\d,]+ \| ([\d.]+) \| ([\d.]+) \|", table, re.MULTILINE)
    slowest = max(float(figure) for _, *figures in rows for figure in figures)
    (DOCS / "speed.svg").write_text(draw(("remember among 10,000, ms", "recall among 10,000, ms"), rows, slowest))
