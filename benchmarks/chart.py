"""Sizes as SVG files."""

import math
from pathlib import Path

_COLOURS = ("#0b7268", "#b3541e", "#5b5fc7")
_LEFT, _TOP, _WIDTH, _HEIGHT = 60, 40, 440, 260


def draw(curves: dict[str, list[tuple[int, int]]], path: Path) -> None:
    longest = max(count for curve in curves.values() for count, _ in curve)
    top = math.ceil(max(size for curve in curves.values() for _, size in curve) / 4e6) * 4e6

    def x(count: float) -> int:
        return round(_LEFT + _WIDTH * count / longest)

    def y(size: float) -> int:
        return round(_TOP + _HEIGHT * (1 - size / top))

    parts = [f'<text x="{_LEFT}" y="22">Size in PostgreSQL, by number of messages</text>']
    for step in range(5):
        size, count = top * step / 4, longest * step / 4
        parts.append(f'<path d="M{_LEFT} {y(size)}h{_WIDTH}" stroke="#ddd"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y(size) + 4}" text-anchor="end">{size / 1e6:.0f} MB</text>')
        parts.append(f'<text x="{x(count)}" y="{y(0) + 20}" text-anchor="middle">{count:,.0f}</text>')
    below = math.inf
    for (name, curve), colour in zip(
        sorted(curves.items(), key=lambda each: each[1][-1]), _COLOURS, strict=True
    ):
        points = " ".join(f"{x(count)},{y(size)}" for count, size in curve)
        label = f"{name}, {curve[-1][1] / 1e6:.1f} MB"
        below = min(y(curve[-1][1]) + 4, below - 16)  # labels must not overlap
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"/>')
        parts.append(f'<text x="{x(longest) + 8}" y="{below}" fill="{colour}">{label}</text>')
    _save(parts, 350, path)


def bars(sizes: dict[str, tuple[int, int, int]], path: Path) -> None:
    """For each kind of agent, Threadfold's bytes, packed and unpacked, and `PostgresSaver`'s."""
    left, width, largest = 210, 410, max(max(each) for each in sizes.values())
    parts = [
        '<text x="16" y="22">Size in PostgreSQL at 1,000 messages: '
        f'<tspan fill="{_COLOURS[0]}">■ Threadfold, packed</tspan> '
        f'<tspan fill="{_COLOURS[1]}">■ Threadfold</tspan> '
        f'<tspan fill="{_COLOURS[2]}">■ PostgresSaver</tspan></text>'
    ]
    for row, (name, three) in enumerate(sizes.items()):
        top = _TOP + 58 * row
        parts.append(f'<text x="{left - 10}" y="{top + 28}" text-anchor="end">{name}</text>')
        for size, colour, y in zip(three, _COLOURS, (top, top + 16, top + 32), strict=True):
            length = math.ceil(width * size / largest)
            parts.append(f'<rect x="{left}" y="{y}" width="{length}" height="14" fill="{colour}"/>')
            parts.append(
                f'<text x="{left + length + 6}" y="{y + 12}" fill="{colour}">{size / 1e6:.3g} MB</text>'
            )
    _save(parts, _TOP + 58 * len(sizes), path)


def _save(parts: list[str], height: int, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    root = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 700 {height}" style="font: 13px sans-serif">'
    )
    path.write_text(
        "\n".join([root, f'<rect width="700" height="{height}" fill="#fff"/>', *parts, "</svg>\n"])
    )
