// Attention by layer and head: all heads as small maps, and one as a large map and as lines.

/** The weights of one head, a row for each query. They are stored in a byte, and are right to two decimals. */
const headWeights = (maps, layer, head) =>
  maps.queries.map((_, i) => Array.from(slice(maps.roots, layer, head, i), (root) => (root / 255) ** 2));

/** It is slow to draw, so `mark` shows another choice in the same picture. */
function headGrid(room, maps, pick) {
  const [layers, heads, queries, keys] = maps.roots.shape, left = widest([`Layer ${layers}`], 12) + 6, top = 36;
  const size = Math.floor(clamp(Math.min((room - left - 2) / heads, 620 / layers), 18, 96));
  const area = (layer, head) => [left + head * size + 1, top + layer * size + 1, size - 2, size - 2];
  const spots = { lengths: range(layers).map(() => heads), area, pick, words: (i, j) => `Layer ${i + 1}, head ${j + 1}` };
  const frame = box(0, 0, size - 2, size - 2, { class: "chosen", rx: 3 });
  const grid = drawing(left + heads * size + 2, top + layers * size + 2, spots,
    label(left + (heads * size) / 2, 8, "Head", { class: "faint", "text-anchor": "middle" }),
    range(heads).map((h) => label(left + (h + 0.5) * size, 26, `${h + 1}`, { class: "faint", "text-anchor": "middle" })),
    range(layers).map((layer) => [
      label(left - 4, top + (layer + 0.5) * size, `Layer ${layer + 1}`, { class: "faint", "text-anchor": "end" }),
      range(heads).map((head) => {
        const [x, y] = area(layer, head), roots = slice(maps.roots, layer, head), peak = largest(roots) || 1;
        return bitmap(queries, keys, (i) => roots[i] / peak, x + 1, y + 1, size - 4, size - 4);
      }),
    ]),
    frame);
  grid.mark = (...chosen) => {
    const [x, y] = area(...(spots.chosen = chosen));
    filled(frame, { x, y });
    return grid;
  };
  return grid;
}

const WEIGHT_KEY = { name: "Weight", shades: [0, 0.05, 0.25, 0.5, 1].map((x) => [Math.sqrt(x), `${x}`]) };

const headMap = (room, maps, weights, chosen, pick, context) => heatMap(room, maps.queries, maps.keys, {
  strength: (i, j) => Math.sqrt(weights[i][j]), value: (i, j) => fixed(weights[i][j]), key: WEIGHT_KEY, chosen, pick, context,
});

/** As many names as fit in a row, the least `distance` first. Each has its `name`, `x` and `width`; a gap has no `i`. */
function lineUp(names, room, size, distance) {
  const slots = names.map((whole, i) => {
    const name = clipped(whole, Math.min(room / 3, 170), size, 700);
    return { i, name, width: Math.max(widthOf(name, size, 700) + 4, 32) };
  });
  const withGaps = (kept) => slots.flatMap((slot, i) =>
    (kept.has(i) ? slot : i === 0 || kept.has(i - 1) ? { name: "…", width: 14 } : []));
  const length = (row) => sum(row.map((slot) => slot.width));
  const ranked = range(names.length).sort((a, b) => distance(a) - distance(b));
  let count = clamp(Math.floor(room / 32), 1, names.length), row;
  do row = withGaps(new Set(ranked.slice(0, count)));
  while (length(row) > room && --count);
  const spare = (room - length(row)) / row.length;
  let right = 0;
  return row.map((slot) => ({ ...slot, x: (right += slot.width + spare) - (slot.width + spare) / 2 }));
}

/** Queries above and keys below. The chosen query has all its lines, and the rest their heavier ones. */
function headLines(room, maps, weights, token, pick, context) {
  const gap = 150, middle = 30 + gap / 2, own = weights[token];
  const natural = Math.max(...[maps.queries, maps.keys].map((names) => sum(names.map((name) => widthOf(name, 15) + 24))));
  const width = Math.min(room, Math.max(natural, 800)), size = natural > room ? 13 : 15;
  const above = lineUp(maps.queries, width, size, (i) => Math.abs(i - token));
  const below = lineUp(maps.keys, width, size, (j) => -own[j]);
  const [queries, keys] = [above, below].map((row) => row.filter((slot) => slot.i != null));
  const lines = (query, colour, strength, least) => keys.map((key) => {
    const weight = weights[query.i][key.i];
    return weight >= least && svg("path", {
      d: `M${query.x} 30C${query.x} ${middle} ${key.x} ${middle} ${key.x} ${30 + gap}`,
      fill: "none", stroke: colour, "stroke-width": (0.6 + 12 * strength * weight).toFixed(2),
      "stroke-opacity": Math.min(1.5 * strength * Math.sqrt(weight), 1).toFixed(3),
    });
  });
  const word = { "text-anchor": "middle", "font-size": size }, turn = queries.findIndex(({ i }) => i === token);
  // In self-attention a key is a query too, and can be chosen. In cross-attention it can only be read.
  const rows = [queries, keys], same = maps.keys.join("\n") === maps.queries.join("\n");
  const spots = {
    lengths: [queries.length], pointable: [queries.length, keys.length], chosen: [0, turn],
    pick: (row, n) => (row === 0 || same) && pick(rows[row][n].i),
    area: (row, n) => [rows[row][n].x - rows[row][n].width / 2, row ? gap + 34 : 2, rows[row][n].width, row ? 40 : 24],
    words: (row, n) => {
      const { i } = rows[row][n];
      return row
        ? `${maps.queries[token]} → ${withRole(maps.keys, i, context)}: ${fixed(own[i])}`
        : `Token ${i + 1}: ${withRole(maps.queries, i, context)}`;
    },
  };
  const role = (i) => context.includes(i) && "context";
  return drawing(width, gap + 76, spots,
    queries.map((query) => query.i !== token && lines(query, "var(--blue)", 0.3, 0.01)),
    lines(queries[turn], "var(--orange)", 1, 0.002),
    above.map(({ i, name, x }) => label(x, 14, name, { ...word, class: i === token ? "strong own" : role(i) })),
    below.map(({ i, name, x }) => label(x, gap + 46, name, { ...word, class: role(i) })),
    keys.map(({ i, x }) => own[i] >= 0.005 && label(x, gap + 66, fixed(own[i]), { class: "faint", "text-anchor": "middle" })));
}
