// Shapes, and the pictures that several views share. Each is drawn for `room`, the width in pixels that it has.

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const label = (x, y, text, more = {}) => svg("text", { x, y, "dominant-baseline": "central", ...more }, text);
const box = (x, y, width, height, more = {}) => svg("rect", { x, y, width, height, ...more });

/**
 * `spots` are the parts of it that the pointer or the arrow keys can ask about, in rows of the given `lengths`.
 * For a row i and a place j, `area` gives [x, y, width, height], `words` says what is there, and `pick` may choose
 * it, or return false. `chosen` is the spot, or just the row, to go on from. If the pointer can reach more rows than
 * the keys, `pointable` has the lengths of them all.
 */
function drawing(width, height, spots, ...children) {
  [width, height] = [Math.ceil(width), Math.ceil(height)];
  const picture = svg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img" }, children);
  return Object.assign(picture, { spots });
}

/** Names down the side of a picture leave most of the room to it. They are measured in bold, as one may be. */
const sideNames = (names, room) => names.map((name) => clipped(name, Math.min(room / 4, 140), 13, 700));

const withRole = (names, i, context) => (context.includes(i) ? `${names[i]} (context)` : names[i]);

/** Blue above zero and orange below, as strong as |x|, which is at most 1. */
const shade = (x) => ({ fill: x < 0 ? "var(--orange)" : "var(--blue)", "fill-opacity": Math.abs(x).toFixed(3) });

/** A matrix from -1 to 1 as a picture, one pixel a cell, in a blue and an orange that show on both themes. */
function bitmap(rows, columns, strength, x, y, width, height) {
  const canvas = html("canvas", { width: columns, height: rows }), image = new ImageData(columns, rows);
  const pixels = new Uint32Array(image.data.buffer);
  for (let i = 0; i < pixels.length; i++) {
    const own = strength(i);
    pixels[i] = (own < 0 ? 0x1c70e0 : 0xeb7d2f) | (Math.round(255 * Math.min(Math.abs(own), 1)) << 24);
  }
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
  // Squeezed, a large matrix would lose its thin lines unless it is smoothed.
  const style = (columns > width || rows > height) && "image-rendering: auto";
  return [
    box(x, y, width, height, { fill: "var(--well)" }),
    svg("image", { x, y, width, height, style, preserveAspectRatio: "none", href: canvas.toDataURL() }),
  ];
}

/** What a heat map's colours stand for: a `name`, and a swatch for each of the `shades`, which are [strength, text]. */
function colourKey({ name, shades }, left, top) {
  const size = Math.max(widest(shades.map(([, text]) => text), 12) + 8, 32), start = left + widest([name], 12) + 8;
  const swatch = (i, paint) => svg("path", { d: `M${start + i * size} ${top}h${size - 1}v12h${1 - size}z`, ...paint });
  const parts = svg("g", { class: "key" },
    label(left, top + 6, name, { class: "faint" }),
    shades.map(([strength, text], i) => [
      swatch(i, { fill: "var(--well)", stroke: "var(--rule)" }),
      swatch(i, shade(strength)),
      label(start + (i + 0.5) * size, top + 22, text, { class: "faint", "text-anchor": "middle" }),
    ]));
  return { parts, right: start + shades.length * size };
}

/**
 * A matrix with its rows and columns named, over a colour `key`. `strength(i, j)` is from -1 to 1, and `value(i, j)`
 * words it. `context` lists the rows, which are columns too, to mark as XLNet's context.
 */
function heatMap(room, rows, columns, { strength, value, key, chosen, pick, context = [] }) {
  const [rowNames, columnNames] = [rows, columns].map((names) => sideNames(names, room));
  const left = widest(rowNames, 13, 700) + 10, longest = widest(columnNames);
  const sizeWith = (margin) => Math.min(40, 420 / rows.length, Math.min(420, room - left - margin) / columns.length);
  const steep = sizeWith(longest / 2 + 8) < 24; // slanted names would touch their neighbours
  const right = steep ? 8 : longest / 2 + 8, top = longest * (steep ? 1 : 0.87) + 18, size = sizeWith(right);
  const [width, height] = [columns.length * size, rows.length * size];
  // Where not every name fits, those that do are counted from the chosen one.
  const every = size >= 11 ? 1 : Math.ceil(13 / size), font = { "font-size": clamp(size * every, 11, 13) };
  const named = (names, from, draw) => names.map((name, i) => (i - from) % every === 0 && draw(name, (i + 0.5) * size, i));
  const cells =
    size > 12
      ? rows.map((_, i) =>
          columns.map((_, j) =>
            box(left + j * size + 0.5, top + i * size + 0.5, size - 1, size - 1, { rx: 2, ...shade(strength(i, j)) })))
      : bitmap(rows.length, columns.length,
          (n) => strength(Math.floor(n / columns.length), n % columns.length), left, top, width, height);
  const marked = (i) => ({ ...font, class: context.includes(i) && "context" });
  const columnName = (name, x, j) =>
    widthOf(name) <= 14
      ? label(left + x, top - 12, name, { ...marked(j), "text-anchor": "middle" })
      : label(0, 0, name, { ...marked(j), transform: `translate(${left + x} ${top - 8}) rotate(${steep ? -90 : -60})` });
  const rowName = (name, y, i) =>
    label(left - 8, top + y, name, { ...(i === chosen ? { ...font, class: "strong own" } : marked(i)), "text-anchor": "end" });
  const legend = colourKey(key, 1, top + height + 14), foot = top + height + (context.length ? 64 : 46);
  const spots = {
    lengths: rows.map(() => columns.length), chosen: chosen != null && [chosen], pick,
    area: (i, j) => [left + j * size, top + i * size, size, size],
    words: (i, j) => `${withRole(rows, i, context)} → ${withRole(columns, j, context)}: ${value(i, j)}`,
  };
  return drawing(Math.max(Math.floor(left + width + right), legend.right), foot, spots,
    box(left, top, width, height, { fill: "var(--well)", rx: 2 }),
    cells,
    named(rowNames, chosen ?? 0, rowName),
    named(columnNames, 0, columnName),
    legend.parts,
    context.length > 0 && label(1, foot - 9, "Tokens in italics are context.", { class: "faint context" }),
    chosen != null && box(left - 1, top + chosen * size - 1, width + 2, size + 2, { class: "chosen", rx: 2 }));
}

/** [name, share from 0 to 1] as bars. Names that would take half of the room go above their bars. */
function bars(room, entries) {
  const names = entries.map(([name]) => clipped(name, room)), above = widest(names) > room / 2;
  const left = above ? 0 : widest(names) + 10, row = above ? 42 : 24;
  const width = above ? room : Math.min(room, left + 310), length = width - left - 58;
  const spots = {
    lengths: entries.map(() => 1),
    area: (i) => [1, row * i + 1, width - 2, row - 2],
    words: (i) => `${entries[i][0]}: ${percent(entries[i][1])}`,
  };
  return drawing(width, row * entries.length, spots, entries.map(([, share], i) => {
    const y = row * (i + 1) - 12;
    return [
      above ? label(0, y - 19, names[i]) : label(left - 8, y, names[i], { "text-anchor": "end" }),
      box(left, y - 7, length, 14, { fill: "var(--well)", rx: 3 }),
      box(left, y - 7, length * share, 14, { fill: "var(--blue)", rx: 3 }),
      label(width - 2, y, percent(share), { "text-anchor": "end" }),
    ];
  }));
}
