"""A bar chart as SVG. Each group has its own scale, from zero."""

from collections.abc import Mapping

_COLOURS = ("#1f6feb", "#8c959f")
_LEFT, _LONGEST, _ROW = 130, 360, 20


def draw(groups: Mapping[str, Mapping[str, float]]) -> str:
    shapes, y = [], 14
    for title, bars in groups.items():
        shapes.append(f'<text x="12" y="{y + _ROW + 3}">{title}</text>')
        for colour, (name, value) in zip(_COLOURS, bars.items(), strict=True):
            width = round(_LONGEST * value / max(bars.values()))
            shapes.append(f'<rect x="{_LEFT}" y="{y}" width="{width}" height="{_ROW - 3}" fill="{colour}"/>')
            shapes.append(f'<text x="{_LEFT + width + 6}" y="{y + 13}">{name} {value:.3g}</text>')
            y += _ROW
        y += 12
    font = 'font-family="sans-serif" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="600" height="{y}" {font}>'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])
