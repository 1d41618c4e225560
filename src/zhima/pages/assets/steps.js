// One token's output of one head, worked from the model's own q, k and v.

function worked({ q, k, v, bias }, token) {
  const query = slice(q, token), keys = range(k.shape[0]);
  const products = keys.map((j) => slice(k, j).reduce((sum, x, d) => sum + x * query[d], 0));
  const scaled = products.map((x) => x / Math.sqrt(query.length));
  const added = bias ? [...slice(bias, token)] : null;
  const scores = scaled.map((x, j) => x + (added ? added[j] : 0));
  const peak = Math.max(...scores), odds = scores.map((x) => (x === -Infinity ? 0 : Math.exp(x - peak)));
  const total = sum(odds) || 1, weights = odds.map((x) => x / total);
  const output = [...query].map((_, d) => keys.reduce((sum, j) => sum + weights[j] * slice(v, j)[d], 0));
  return { query, products, scaled, added, weights, output };
}

/** Three tables with a row for each key: its k, its score and its v. They stand side by side if they fit. */
function steps(room, maps, vectors, token) {
  const { query, products, scaled, added, weights, output } = worked(vectors, token), size = query.length;
  const [queryName, ...names] = sideNames([maps.queries[token], ...maps.keys], 0.8 * room);
  const row = 24, tall = row * names.length, left = widest([queryName, ...names], 13, 700) + 10;
  const end = { "text-anchor": "end" }, faint = { class: "faint" };
  const step = (x, y, text, more) => label(x, y, text, { class: "strong", ...more });

  // Where each table begins, and the width of what is in it.
  const terms = [["③ q · k", products], [`④ ÷ √${size}`, scaled], ...(added ? [["+ bias", added]] : [])];
  const numbers = 146, wide = room >= left + 2 * (64 + numbers) + 72 * terms.length + 170;
  const term = 72, scores = term * terms.length + 12;
  const bar = clamp(wide ? 84 : room - left - scores - 44, 0, 84);
  const strip = clamp((wide ? (room - left - scores - bar - 68) / 2 : room - left) - numbers, 48, 128);
  const K = { x: left, y: 96 };
  const S = wide ? { x: K.x + strip + numbers, y: K.y } : { x: left, y: K.y + tall + 48 };
  const V = wide ? { x: S.x + scores + bar + 68, y: K.y } : { x: left, y: S.y + tall + 48 };
  const width = Math.max(V.x + strip + numbers, S.x + scores + bar + 44), bottom = V.y + tall;
  const rule = (y) => box(0, y, width, 1, { fill: "var(--rule)" });

  // A vector is a strip with a cell for each number, and then its first three written out. Its spot has them all.
  const spots = [];
  const strips = (x, y, values, peak, nameOf, strength = () => 1) => {
    const count = values.length / size;
    return [
      bitmap(count, size, (i) => (values[i] / peak) * strength(Math.floor(i / size)), x, y - row / 2, strip, row * count),
      range(count + 1).map((j) => box(x - 1, y + row * (j - 0.5) - 4, strip + 2, 8, { fill: "var(--card)" })),
      range(count).map((j) => {
        const own = [...values.slice(j * size, (j + 1) * size)];
        spots.push({ area: [x - 2, y + row * j - 11, strip + numbers + 1, 22], name: nameOf(j), own });
        return [
          own.slice(0, 3).map((n, d) => label(x + strip + 43 * (d + 1), y + row * j, fixed(n), { ...faint, ...end })),
          label(x + strip + 132, y + row * j, "…", faint),
        ];
      }),
    ];
  };
  const usual = ({ values }) => 2.5 * Math.sqrt(values.reduce((sum, x) => sum + x * x, 0) / values.length) || 1;
  const [qPeak, kPeak, vPeak] = [vectors.q, vectors.k, vectors.v].map(usual), heaviest = largest(weights) || 1;
  const allStrips = [
    strips(left, 34, query, qPeak, () => `q of ${maps.queries[token]}`),
    strips(K.x, K.y, vectors.k.values, kPeak, (j) => `k of ${maps.keys[j]}`),
    strips(V.x, V.y, vectors.v.values, vPeak, (j) => `v of ${maps.keys[j]}`, (j) => 0.25 + (0.75 * weights[j]) / heaviest),
    strips(V.x, bottom + 34, output, vPeak, () => "Output"),
  ];
  const words = (i) => `${spots[i].name}: ${spots[i].own.map((n) => fixed(n, 3)).join(" ")}`;

  return drawing(width, bottom + 48, { lengths: spots.map(() => 1), area: (i) => spots[i].area, words },
    allStrips,
    step(left, 10, `① Query q, of ${size} numbers`),
    label(left - 8, 34, queryName, { ...end, class: "strong own" }),
    step(K.x, K.y - 28, "② Each key k"),
    terms.map(([title, values], t) => [
      step(S.x + term * (t + 1), S.y - 28, title, end),
      values.map((x, j) => label(S.x + term * (t + 1), S.y + row * j, fixed(x), end)),
    ]),
    step(S.x + scores + bar + 44, S.y - (bar < 36 ? 44 : 28), "⑤ Softmax", end),
    weights.map((weight, j) => [
      box(S.x + scores, S.y + row * j - 7, bar, 14, { fill: "var(--well)", rx: 3 }),
      box(S.x + scores, S.y + row * j - 7, bar * weight, 14, { fill: "var(--orange)", rx: 3 }),
      label(S.x + scores + bar + 44, S.y + row * j, fixed(weight, 3), end),
    ]),
    step(V.x, V.y - 28, "⑥ Each value v"),
    (wide ? [K] : [K, S, V]).map(({ y }) => [rule(y - 15), names.map((name, j) => label(left - 8, y + row * j, name, end))]),
    rule(bottom - 8),
    step(V.x, bottom + 10, "⑦ Output, Σ weight × v"));
}
