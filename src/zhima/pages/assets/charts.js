// Charts and tables for reports.

const COLOURS = ["blue", "orange", "green", "purple", "pink", "faint"].map((name) => `var(--${name})`);

/** Round ticks that cover the values, and the place of a value between two ends. */
function axis(values, from, to, whole = false) {
  const low = Math.min(...values), high = Math.max(...values);
  const rough = (high - low || Math.abs(high) || 1) / 5, power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(power * [1, 2, 5, 10].find((n) => n * power >= rough * 0.999), whole ? 1 : 0);
  const first = Math.floor(low / step + 1e-9), count = Math.max(Math.ceil(high / step - 1e-9) - first, 1);
  const place = (x) => from + ((x / step - first) / count) * (to - from);
  place.ticks = range(count + 1).map((i) => Number(((first + i) * step).toPrecision(12)));
  return place;
}

const tickName = (x) => (x + 0).toLocaleString("en", { maximumSignificantDigits: 12 }).replace("-", "−");

/** A series has a `name` and `points` [x, y, radius], and may be `dashed`, `loose` (unjoined) or `dense`. */
function chart(series, { x: xName, y: yName, steps, marked }) {
  series = series.map((x) => ({ ...x, points: x.points.filter((p) => p[1] != null) })).filter((x) => x.points.length);
  const width = 540, points = series.flatMap((x) => x.points);
  const left = widest(axis(points.map((p) => p[1]), 0, 1).ticks.map(tickName)) + (yName ? 28 : 12);
  let [keyX, keyY] = [left, 8];
  const keys = series.map(({ name }) => {
    const size = widthOf(clipped(name, 30), 12) + 34;
    if (keyX + size > width) [keyX, keyY] = [left, keyY + 18];
    return [(keyX += size) - size, keyY];
  });
  const top = keyY + 28, bottom = top + 240;
  const x = axis(points.map((p) => p[0]), left, width - 16, steps), y = axis(points.map((p) => p[1]), bottom, top);
  const middle = { class: "faint", "text-anchor": "middle" };
  return drawing(width, bottom + 44, { class: "fits" },
    y.ticks.map((tick) => [
      box(left, y(tick), width - 16 - left, 1, { fill: "var(--rule)" }),
      label(left - 8, y(tick), tickName(tick), { class: "faint", "text-anchor": "end" }),
    ]),
    x.ticks.map((tick) => label(x(tick), bottom + 14, tickName(tick), middle)),
    label((left + width) / 2, bottom + 34, xName, middle),
    yName && label(0, 0, yName, { ...middle, transform: `translate(8 ${(top + bottom) / 2}) rotate(-90)` }),
    marked != null && [
      box(x(marked), top, 1, bottom - top, { fill: "var(--faint)" }),
      label(x(marked), top - 10, "kept", middle),
    ],
    series.map(({ name, points, dashed, loose, dense }, i) => {
      const colour = dashed ? "var(--faint)" : COLOURS[i % COLOURS.length];
      const stroke = { fill: "none", stroke: colour, "stroke-width": dense || dashed ? 1.3 : 2, "stroke-dasharray": dashed && "4 4" };
      return [
        svg("path", { d: `M${keys[i]}h16`, ...stroke }),
        label(keys[i][0] + 21, keys[i][1], clipped(name, 30), { class: "faint" }),
        !loose && svg("polyline", { points: points.map((p) => [x(p[0]), y(p[1])]).join(" "), ...stroke }),
        !dashed && (!dense || points.length < 2) && points.map(([a, b, r = 3, hint]) =>
          svg("circle", { cx: x(a), cy: y(b), r, fill: colour, "fill-opacity": loose ? 0.5 : 1 },
            svg("title", {}, hint ?? `${name}: ${b.toPrecision(4)} at ${a}`))),
      ];
    }));
}

/** For each arm, a dot for each seed and a stroke at their mean. */
function spreads(arms) {
  const left = widest(arms.map((arm) => arm.name)) + 20, row = Math.max(36, Math.min(268 / arms.length, 72));
  const bottom = row * arms.length;
  const x = axis(arms.flatMap((arm) => arm.accuracy.each), left, 520);
  return drawing(540, bottom + 24, { class: "fits" },
    x.ticks.map((tick) => [
      box(x(tick), 0, 1, bottom, { fill: "var(--rule)" }),
      label(x(tick), bottom + 14, `${tickName(100 * tick)}%`, { class: "faint", "text-anchor": "middle" }),
    ]),
    arms.map(({ name, accuracy }, i) => [
      label(left - 14, row * (i + 0.5), clipped(name), { "text-anchor": "end" }),
      // Each seed has its own height, so that equal scores do not hide one another.
      accuracy.each.map((own, seed, { length }) => svg("circle", {
        cx: x(own), cy: row * (i + 0.2 + (0.6 * (seed + 0.5)) / length), r: 5,
        fill: COLOURS[i % COLOURS.length], "fill-opacity": 0.75,
      }, svg("title", {}, `Seed ${seed}: ${percent(own)}`))),
      box(x(accuracy.mean) - 1, row * (i + 0.2), 2, row * 0.6),
    ]));
}

/** A column is [name, a row's value, how to write a number]. Its heading sorts the rows. */
function table(title, caption, rows, fields) {
  const body = html("tbody");
  const fill = (sorted) => body.replaceChildren(...sorted.map((row) => html("tr", {}, fields.map(([, value, write]) =>
    html("td", { class: write && "number" },
      write ? (value(row) == null ? "" : write(value(row))) : [value(row)].flat().map((text) => html("p", {}, text)))))));
  const headings = fields.map(([name, value, write]) => {
    const click = () => {
      const sign = cell.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of headings) other.removeAttribute("aria-sort");
      cell.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      fill(rows.toSorted((a, b) => sign * (write ? value(a) - value(b) : `${value(a)}`.localeCompare(value(b)))));
    };
    const cell = html("th", { class: write && "number" }, html("button", { click }, name));
    return cell;
  });
  fill(rows);
  return html("section", { "aria-label": title }, html("h2", {}, title), note(caption),
    html("div", { class: "scroll short" }, html("table", {}, html("thead", {}, html("tr", {}, headings)), body)));
}
