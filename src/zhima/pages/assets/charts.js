// Charts for reports.

const COLOURS = ["blue", "orange", "green", "purple", "pink", "faint"].map((name) => `var(--${name})`);
const WIDEST_CHART = 760;

// Kinds of axis. One spans at least `least`, so that noise is not drawn as a trend, and never passes `most`.
const STEPS = { name: "Step", whole: true };
const SHARES = { least: 0.05, most: 1, shares: true };

/** The place of a value between two ends, with round `ticks` that cover the values, about `apart` pixels apart. */
function axis(values, from, to, apart, { least = 0, most = Infinity, whole, shares }) {
  let low = Math.min(...values), high = Math.max(...values);
  if (high - low < least) {
    low = clamp((low + high - least) / 2, low < 0 ? -Infinity : 0, most - least);
    high = Math.max(high, low + least);
  }
  const parts = clamp(Math.floor(Math.abs(to - from) / apart), 2, 5);
  const rough = (high - low || Math.abs(high) || 1) / parts, power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(power * [1, 2, 5, 10].find((n) => n * power >= rough * 0.999), whole ? 1 : 0);
  const first = Math.floor(low / step + 1e-9), count = Math.max(Math.ceil(high / step - 1e-9) - first, 1);
  const place = (x) => from + ((x / step - first) / count) * (to - from);
  place.write = (x, digits = 4) =>
    (x + 0).toLocaleString("en", { maximumSignificantDigits: whole ? 21 : digits, style: shares ? "percent" : "decimal" })
      .replace("-", "−");
  place.ticks = range(count + 1).map((i) => [place((first + i) * step), place.write((first + i) * step, 12)]);
  place.widest = widest(place.ticks.map(([, name]) => name), 12);
  return place;
}

/** An axis from `left` whose names neither touch nor run past `width`. */
function axisAcross(values, left, width, kind) {
  const { widest: name } = axis(values, left, width, 1, kind);
  return axis(values, left, width - name / 2 - 6, 1.5 * name + 16, kind);
}

const around = (x, y, radius) => [x - radius - 3, y - radius - 3, 2 * radius + 6, 2 * radius + 6];

/** Whether two lines, as lists of places in pixels, share a segment. */
function runsAlong(line, other) {
  const touches = line.map(([x, y], j) => j < other.length && Math.hypot(x - other[j][0], y - other[j][1]) < 3);
  return touches.some((own, j) => own && touches[j + 1]);
}

/**
 * A series has a `name` and `points` [x, y, radius, words], and may be `dashed`, `loose` (unjoined) or `dense`,
 * or rise in `stairs`. `marks` are [name, x].
 */
const chart = (given, { x: across, y: up, marks = [] }) => (room) => {
  const series = given.map((x) => ({ ...x, points: x.points.filter((p) => p[1] != null) })).filter((x) => x.points.length);
  if (!series.length) return note("There is nothing to draw.");
  const width = Math.min(room, WIDEST_CHART), points = series.flatMap((x) => x.points), heights = points.map((p) => p[1]);
  const left = Math.max(axis(heights, 240, 0, 40, up).widest + (up.name ? 28 : 12), 24);
  let [keyX, keyY] = [left, 8];
  const keys = series.map(({ name }) => {
    const text = clipped(name, width - left - 22, 12), size = widthOf(text, 12) + 21;
    if (keyX + size > width) [keyX, keyY] = [left, keyY + 18];
    return [(keyX += size + 14) - size - 14, keyY, text];
  });
  const top = keyY + 38, bottom = top + 240, y = axis(heights, bottom, top, 40, up);
  const x = axisAcross([...points.map((p) => p[0]), ...marks.map(([, at]) => at)], left, width - 6, across);
  const middle = { class: "faint", "text-anchor": "middle" };
  const spots = {
    lengths: series.map(({ points }) => points.length),
    area: (i, j) => {
      const [a, b, radius = 3] = series[i].points[j];
      return around(x(a), y(b), radius);
    },
    words: (i, j) => {
      const [a, b, , words] = series[i].points[j];
      return words ?? `${series[i].name}: ${y.write(b)}. ${across.name}: ${x.write(a)}`;
    },
  };
  const places = series.map(({ points }) => points.map(([a, b]) => [x(a), y(b)]));
  return drawing(width, bottom + 44, spots,
    y.ticks.map(([at, name]) => [
      box(left, at, x.ticks.at(-1)[0] - left, 1, { fill: "var(--rule)" }),
      label(left - 8, at, name, { class: "faint", "text-anchor": "end" }),
    ]),
    x.ticks.map(([at, name]) => label(at, bottom + 14, name, middle)),
    label((left + width) / 2, bottom + 34, across.name, middle),
    up.name && label(0, 0, up.name, { ...middle, transform: `translate(8 ${(top + bottom) / 2}) rotate(-90)` }),
    marks.map(([name, at], i) => [
      box(x(at), top, 1, bottom - top, { fill: "var(--faint)" }),
      // An earlier mark's name keeps clear of the next one's.
      i < marks.length - 1
        ? label(Math.max(Math.min(x(at) + 8, x(marks[i + 1][1]) - 20), 48), top - 14, name, { class: "faint", "text-anchor": "end" })
        : label(x(at), top - 14, name, middle),
    ]),
    series.map(({ points, dashed, loose, dense, stairs }, i) => {
      const colour = dashed ? "var(--faint)" : COLOURS[i % COLOURS.length], [keyX, keyY, name] = keys[i];
      // A line that runs along earlier ones is broken, and has rings for dots, so that those show through it.
      const under = places.slice(0, i).filter((other) => runsAlong(places[i], other)).length, dash = 14 / (under + 1);
      const dashes = dashed ? "4 4" : under > 0 && `${dash} ${14 - dash}`;
      const stroke = { fill: "none", stroke: colour, "stroke-width": dense || dashed ? 1.3 : 2, "stroke-dasharray": dashes };
      const dot = (r) => (under
        ? { r: r + 2.5 * under, fill: "none", stroke: colour, "stroke-width": 1.5 }
        : { r, fill: colour, "fill-opacity": loose ? 0.5 : 1 });
      const corners = places[i].flatMap((place, j) => (stairs && j > 0 ? [[places[i][j - 1][0], place[1]], place] : [place]));
      return [
        svg("path", { d: `M${keyX} ${keyY}h16`, ...stroke }),
        label(keyX + 21, keyY, name, { class: "faint" }),
        !loose && svg("polyline", { points: corners.join(" "), ...stroke }),
        (!(dashed || dense) || points.length < 2) && points.map(([a, b, r = 3]) =>
          svg("circle", { cx: x(a), cy: y(b), ...dot(r) })),
      ];
    }));
};

/** For each arm, a dot for each seed and a stroke at their mean. */
const spreads = (arms) => (room) => {
  const width = Math.min(room, WIDEST_CHART), names = arms.map((arm) => clipped(arm.name, width / 2.5));
  const left = widest(names) + 20, row = clamp(268 / arms.length, 36, 72), bottom = row * arms.length;
  const seeds = arms.map((arm) => arm.accuracy.each), x = axisAcross(seeds.flat(), left, width, SHARES);
  // Each seed has its own height, so that equal scores do not hide one another.
  const dot = (i, seed) => [x(seeds[i][seed]), row * (i + 0.2 + (0.6 * (seed + 0.5)) / seeds[i].length)];
  const spots = {
    lengths: seeds.map(({ length }) => length),
    area: (i, seed) => around(...dot(i, seed), 5),
    words: (i, seed) => `${arms[i].name}, seed ${seed}: ${percent(seeds[i][seed])}`,
  };
  return drawing(width, bottom + 24, spots,
    x.ticks.map(([at, name]) => [
      box(at, 0, 1, bottom, { fill: "var(--rule)" }),
      label(at, bottom + 14, name, { class: "faint", "text-anchor": "middle" }),
    ]),
    arms.map(({ accuracy }, i) => [
      label(left - 14, row * (i + 0.5), names[i], { "text-anchor": "end" }),
      seeds[i].map((_, seed) => {
        const [cx, cy] = dot(i, seed);
        return svg("circle", { cx, cy, r: 5, fill: COLOURS[i % COLOURS.length], "fill-opacity": 0.75 });
      }),
      box(x(accuracy.mean) - 1, row * (i + 0.2), 2, row * 0.6),
    ]));
};
