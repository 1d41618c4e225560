"""A small SVG writer. Each figure has its own white background, so it reads the same on a dark page."""

from html import escape
from pathlib import Path

INK, GREY, PALE = "#1f2328", "#8c959f", "#eef1f4"
BLUE, ORANGE, GREEN = "#1f6feb", "#d9600f", "#1a7f37"
FONTS = "Helvetica,Arial,'PingFang SC','Microsoft YaHei','Noto Sans CJK SC',sans-serif"


def tint(colour, strength):
    """Blend from white, at strength 0, to the colour, at 1."""
    channels = (round(255 + (channel - 255) * float(strength)) for channel in bytes.fromhex(colour[1:]))
    return "#" + bytes(channels).hex()


def signed(value):
    """The colour of a number from -1, which is orange, to 1, which is blue."""
    return tint(BLUE if value > 0 else ORANGE, min(abs(value), 1))


def token_width(token):
    return 9 + sum(7 if character.isascii() else 14 for character in token)


class Canvas:
    def __init__(self, width, height):
        self.width, self.height, self.shapes = width, height, []

    def rect(self, x, y, width, height, fill, stroke=None):
        outline = f' stroke="{stroke}" rx="4"' if stroke else ""
        self.shapes.append(
            f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" fill="{fill}"{outline}/>'
        )

    def text(self, x, y, words, anchor="middle", fill=INK, size=13, bold=False, angle=0):
        """Write text that is centred vertically on y."""
        style = ' font-weight="bold"' if bold else ""
        style += f' transform="rotate({angle} {x:g} {y:g})"' if angle else ""
        self.shapes.append(
            f'<text x="{x:g}" y="{y + size * 0.35:g}" text-anchor="{anchor}" fill="{fill}" '
            f'font-size="{size}"{style}>{escape(str(words))}</text>'
        )

    def title(self, x, y, words, anchor="middle"):
        self.text(x, y, words, anchor, size=15, bold=True)

    def box(self, x, y, width, height, words, colour=GREY, strength=0.15):
        self.rect(x, y, width, height, tint(colour, strength), colour)
        self.text(x + width / 2, y + height / 2, words)

    def line(self, *points, colour=GREY, width=1.5, arrow=False):
        path = " ".join(f"{x:g},{y:g}" for x, y in points)
        tip = ' marker-end="url(#tip)"' if arrow else ""
        self.shapes.append(
            f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"{tip}/>'
        )

    def arrow(self, *points):
        self.line(*points, arrow=True)

    def dot(self, x, y, fill, radius=7):
        self.shapes.append(f'<circle cx="{x:g}" cy="{y:g}" r="{radius}" fill="{fill}"/>')

    def grid(self, x, y, values, rows, columns, cell, angle=-45):
        """Draw a matrix of numbers from 0 to 1, with its rows and columns named."""
        for i, row in enumerate(values):
            self.text(x - 7, y + (i + 0.5) * cell, rows[i], "end")
            for j, value in enumerate(row):
                fill = tint(BLUE, value) if value > 0.08 else PALE
                self.rect(x + j * cell, y + i * cell, cell - 2, cell - 2, fill)
        for j, name in enumerate(columns):
            self.text(x + (j + 0.45) * cell, y - 11, name, "start" if angle else "middle", angle=angle)

    def save(self, name):
        head = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{self.width}" height="{self.height}" '
            f'viewBox="0 0 {self.width} {self.height}" font-family="{FONTS}">'
            '<marker id="tip" refX="5" refY="2.5" markerWidth="5" markerHeight="5" orient="auto">'
            f'<path d="M0 0L5 2.5L0 5z" fill="{GREY}"/></marker>'
            '<rect width="100%" height="100%" rx="8" fill="#fff"/>'
        )
        svg = "\n".join([head, *self.shapes, "</svg>\n"])
        (Path(__file__).parent / f"{name}.svg").write_text(svg, encoding="utf-8")
