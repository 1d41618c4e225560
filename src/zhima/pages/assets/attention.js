// Attention by layer and head: all heads as small maps, and one as a large map and as lines.

const weightOf = (root) => (root / 255) ** 2;

/** The weights [queries × keys] of one head. */
const headWeights = (maps, layer, head) => Float32Array.from(slice(maps.roots, layer, head), weightOf);

function headGrid(maps, pick) {
  const [layers, heads, queries, keys] = maps.roots.shape;
  const size = Math.min(96, Math.floor(500 / heads), Math.floor(620 / layers)), left = 58, top = 36;
  const place = (layer, head) => [left + head * size + 2, top + layer * size + 2];
  const frame = box(0, 0, size - 2, size - 2, { class: "chosen", rx: 3 });
  const moves = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
  let at;
  const keydown = (event) => {
    if (!moves[event.key]) return;
    event.preventDefault();
    pick(...moves[event.key].map((by, axis) => Math.max(0, Math.min(at[axis] + by, maps.roots.shape[axis] - 1))));
  };
  const grid = drawing(left + heads * size + 2, top + layers * size + 2, { class: "fits", tabindex: 0, keydown },
    label(left + (heads * size) / 2, 8, "Head", { class: "faint", "text-anchor": "middle" }),
    range(heads).map((h) => label(left + (h + 0.5) * size, 26, `${h + 1}`, { class: "faint", "text-anchor": "middle" })),
    range(layers).map((layer) => [
      label(left - 4, top + (layer + 0.5) * size, `Layer ${layer + 1}`, { class: "faint", "text-anchor": "end" }),
      range(heads).map((head) => {
        const [x, y] = place(layer, head), roots = slice(maps.roots, layer, head), peak = largest(roots) || 1;
        return bitmap(queries, keys, (i) => roots[i] / peak, x, y, size - 4, size - 4,
          { class: "picks", click: () => pick(layer, head) }, svg("title", {}, `Layer ${layer + 1}, head ${head + 1}`));
      }),
    ]),
    frame);
  grid.mark = (...chosen) => {
    const [x, y] = place(...(at = chosen));
    filled(frame, { x: x - 1, y: y - 1 }, []);
  };
  return grid;
}

function headMap(maps, weights, token, pick) {
  const cell = (i, j) => {
    const weight = weights[i * maps.keys.length + j];
    return [Math.sqrt(weight), weight.toFixed(3)];
  };
  return heatMap(maps.queries, maps.keys, cell, { room: 420, chosen: token, pick });
}

const MOST_LINES = 800;

/** Queries above and keys below. The chosen query has all its lines, and the rest their heaviest. */
function headLines(maps, weights, token, pick) {
  const { queries, keys } = maps, gap = 150;
  const widths = (names) => names.map((name) => Math.max(widthOf(clipped(name), 15) + 10, 32));
  const sum = (xs) => xs.reduce((a, b) => a + b, 0), width = Math.max(sum(widths(queries)), sum(widths(keys)), 800);
  const centres = (names) => {
    const own = widths(names), spare = (width - sum(own)) / names.length;
    let right = 0;
    return own.map((w) => (right += w + spare) - (w + spare) / 2);
  };
  const above = centres(queries), below = centres(keys);
  const floor = Math.max(weights.toSorted().at(-MOST_LINES) ?? 0, 0.01);
  const line = (i, j, colour, strength) => {
    const weight = weights[i * keys.length + j], middle = 30 + gap / 2;
    return weight >= (i === token ? 0.002 : floor) && svg("path", {
      d: `M${above[i]} 30C${above[i]} ${middle} ${below[j]} ${middle} ${below[j]} ${30 + gap}`,
      fill: "none", stroke: colour, "stroke-width": (0.6 + 12 * strength * weight).toFixed(2),
      "stroke-opacity": Math.min(1.5 * strength * Math.sqrt(weight), 1).toFixed(3),
    });
  };
  const word = { "text-anchor": "middle", "font-size": 15 };
  // It shrinks to fit as long as it can be read, and scrolls after that.
  return drawing(Math.ceil(width), gap + 76, { class: "fits", style: `min-width: ${Math.ceil(0.72 * width)}px` },
    queries.map((_, i) => i !== token && keys.map((_, j) => line(i, j, "var(--blue)", 0.3))),
    keys.map((_, j) => line(token, j, "var(--orange)", 1)),
    queries.map((name, i) => label(above[i], 14, clipped(name), {
      ...word, class: i === token ? "picks strong" : "picks", fill: i === token && "var(--orange)", click: () => pick(i),
    })),
    keys.map((name, j) => {
      const weight = weights[token * keys.length + j];
      return [
        label(below[j], gap + 46, clipped(name), word),
        weight >= 0.01 && label(below[j], gap + 66, weight.toFixed(2), { class: "faint", "text-anchor": "middle" }),
      ];
    }));
}
