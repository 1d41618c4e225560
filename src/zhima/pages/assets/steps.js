// One token's output of one head, worked from the model's own q, k and v.

function worked({ q, k, v, bias }, token) {
  const query = slice(q, token), keys = range(k.shape[0]);
  const products = keys.map((j) => slice(k, j).reduce((sum, x, d) => sum + x * query[d], 0));
  const scaled = products.map((x) => x / Math.sqrt(query.length));
  const added = bias ? [...slice(bias, token)] : null;
  const scores = scaled.map((x, j) => x + (added ? added[j] : 0));
  const peak = Math.max(...scores), odds = scores.map((x) => (x === -Infinity ? 0 : Math.exp(x - peak)));
  const total = odds.reduce((a, b) => a + b) || 1, weights = odds.map((x) => x / total);
  const output = [...query].map((_, d) => keys.reduce((sum, j) => sum + weights[j] * slice(v, j)[d], 0));
  return { query, products, scaled, added, weights, output };
}

function steps(maps, vectors, token) {
  const { query, products, scaled, added, weights, output } = worked(vectors, token);
  const row = 24, strip = 128, numbers = 150, left = widest([...maps.keys, maps.queries[token]]) + 14, top = 96;
  const end = { "text-anchor": "end" }, faint = { class: "faint" };
  const stops = { product: left + strip + numbers + 64 };
  stops.scaled = stops.product + 76;
  stops.added = stops.scaled + (added ? 76 : 0);
  stops.weight = stops.added + 26;
  stops.value = stops.weight + 150;

  // A vector is a strip with a cell for each number, and then its first three written out.
  const strips = (x, y, values, peak, strength = () => 1) => {
    const size = query.length, count = values.length / size;
    return [
      bitmap(count, size, (i) => (values[i] / peak) * strength(Math.floor(i / size)), x, y - row / 2, strip, row * count),
      range(count + 1).map((j) => box(x - 1, y + row * (j - 0.5) - 4, strip + 2, 8, { fill: "var(--card)" })),
      range(count).map((j) => {
        const own = [...values.slice(j * size, (j + 1) * size)];
        return svg("g", {}, svg("title", {}, own.map((n) => fixed(n, 3)).join("  ")),
          own.slice(0, 3).map((n, d) => label(x + strip + 44 * (d + 1), y + row * j, fixed(n), { ...faint, ...end })),
          label(x + strip + 137, y + row * j, "…", faint));
      }),
    ];
  };
  const usual = ({ values }) => 2.5 * Math.sqrt(values.reduce((sum, x) => sum + x * x, 0) / values.length) || 1;
  const [qPeak, kPeak, vPeak] = [vectors.q, vectors.k, vectors.v].map(usual);
  const step = (x, y, text, more) => label(x, y, text, { class: "strong", ...more });
  const bottom = top + row * weights.length, width = stops.value + strip + numbers + 8;
  const heaviest = largest(weights) || 1;
  const rule = (y) => box(0, y, width, 1, { fill: "var(--rule)" });

  return drawing(width, bottom + 32, { class: "fits" },
    step(left, 10, `① Query q, of ${query.length} numbers`),
    label(left - 10, 34, clipped(maps.queries[token]), { ...end, class: "strong", fill: "var(--orange)" }),
    strips(left, 34, query, qPeak),
    strips(left, top, vectors.k.values, kPeak),
    strips(stops.value, top, vectors.v.values, vPeak, (j) => 0.25 + (0.75 * weights[j]) / heaviest),
    strips(stops.value, bottom + 14, output, vPeak),
    step(left, 68, "② Each key k"),
    step(stops.product, 68, "③ q · k", end),
    step(stops.scaled, 68, `④ ÷ √${query.length}`, end),
    added && step(stops.added, 68, "+ bias", end),
    step(stops.weight, 68, "⑤ Softmax"),
    step(stops.value, 68, "⑥ Each value v"),
    rule(81),
    maps.keys.map((name, j) => {
      const y = top + row * j;
      return [
        label(left - 10, y, clipped(name), end),
        label(stops.product, y, fixed(products[j]), end),
        label(stops.scaled, y, fixed(scaled[j]), end),
        added && label(stops.added, y, fixed(added[j]), end),
        box(stops.weight, y - 7, 84, 14, { fill: "var(--well)", rx: 3 }),
        box(stops.weight, y - 7, 84 * weights[j], 14, { fill: "var(--orange)", rx: 3 }),
        label(stops.weight + 128, y, weights[j].toFixed(3), end),
      ];
    }),
    rule(bottom - 8),
    step(stops.value - 22, bottom + 14, "⑦ Output, Σ weight × v", end));
}
