"""Draws ratios as bars, in SVG."""

LEFT, WIDTH, TOP, ROW = 150, 420, 34, 24


def bar_chart(ratios: dict[str, float], title: str) -> str:
    unit = WIDTH / max(1, *ratios.values())
    bottom = TOP + ROW * len(ratios)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 50}"'
        f' height="{bottom + 24}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="20" font-weight="bold">{title}</text>',
    ]
    for row, (name, ratio) in enumerate(ratios.items()):
        y, length = TOP + ROW * row, round(unit * ratio)
        lines += [
            f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length}" height="18" fill="#5b8fc7"/>',
            f'<text x="{LEFT + length + 6}" y="{y + 14}">{ratio:.2f}</text>',
        ]
    parity_x = LEFT + round(unit)
    lines += [
        f'<path d="M{parity_x} {TOP - 4}V{bottom}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{parity_x}" y="{bottom + 15}" text-anchor="middle">as fast</text>',
        "</svg>\n",
    ]
    return "\n".join(lines)
