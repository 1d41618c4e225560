// The side panel: how far the work has come, how good the model is, and what to run next.

const wholePercent = (x) => `${Math.round(100 * x)}%`;

/** The estimate over the number of labels, in the band of its interval. */
function estimateCurve(curve, width) {
  const height = 116, left = 44, right = width - 5, top = 8, bottom = height - 22;
  const first = curve[0], last = curve.at(-1), floor = Math.min(Math.floor(5 * Math.min(...curve.map((p) => p.low))) / 5, 0.8);
  const x = (point) => left + ((right - left) * (point.labels - first.labels)) / (last.labels - first.labels);
  const y = (value) => bottom - ((bottom - top) * (value - floor)) / (1 - floor);
  const points = (key) => curve.map((point) => `${x(point)},${y(point[key])}`);
  return svg("svg", { width, height, role: "img", "aria-label": say("curve") },
    [floor, (floor + 1) / 2, 1].map((value) => [
      svg("path", { d: `M${left} ${y(value)}H${right}`, stroke: "var(--rule)" }),
      label(left - 6, y(value), wholePercent(value), { class: "faint", "text-anchor": "end" }),
    ]),
    svg("polygon", { points: [...points("high"), ...points("low").reverse()].join(" "), fill: "var(--blue)", opacity: 0.15 }),
    svg("polyline", { points: points("value").join(" "), fill: "none", stroke: "var(--blue)", "stroke-width": 2, "stroke-linejoin": "round" }),
    svg("circle", { cx: x(last), cy: y(last.value), r: 3, fill: "var(--blue)" }),
    label(left, height - 8, String(first.labels), { class: "faint" }),
    label(right, height - 8, say("curveEnd", last.labels), { class: "faint", "text-anchor": "end" }));
}

/** How much of the file the model has read. It is empty once that is all of it. */
function readingProgress() {
  const element = html("div", { class: "reading" });
  whenChanged(() => [state.read, state.to_read, state.problem], () => {
    const { read, to_read: total, problem } = state;
    if (problem) return refill(element, html("p", { class: "remark", role: "alert" }, `${say("problem")} ${problem}`));
    const words = total === null ? say("opening") : say("reading", read, total);
    refill(element, read !== total && [note(words), html("progress", { value: read, max: total ?? 1, "aria-label": words })]);
  });
  return element;
}

function progressPart() {
  const counts = html("div");
  whenChanged(() => [state.labelled, state.texts, state.skipped], () =>
    refill(counts, html("h2", {}, say("labelledOf", state.labelled, state.texts)),
      note(say("savedIn", state.out), state.skipped > 0 && ` · ${say("skippedCount", state.skipped)}`)));
  return html("section", { "aria-label": say("progress") }, counts, readingProgress());
}

function estimatePart() {
  const title = say(state.task === "classify" ? "accuracy" : "f1"), plot = html("div"), figures = html("div");
  function draw() {
    const { curve } = state, last = curve.at(-1);
    refill(figures, html("div", { class: "bar" }, html("h2", {}, title), last && html("strong", { class: "estimate" }, wholePercent(last.value))),
      note(last ? say("interval", wholePercent(last.low), wholePercent(last.high), last.rows) : say("noEstimate")));
    refill(plot, curve.length > 1 && plot.clientWidth > 0 && estimateCurve(curve, plot.clientWidth));
  }
  whenChanged(() => state.curve, draw);
  layouts.push(draw);
  return html("section", { "aria-label": title }, figures, plot);
}

function commandPart() {
  const command = html("pre");
  const copy = button(say("copy"), async () => {
    getSelection().selectAllChildren(command); // to be copied by hand, if the browser refuses
    await navigator.clipboard?.writeText(state.command).then(() => (copy.textContent = say("copied")), () => {});
  }, { blur: () => (copy.textContent = say("copy")) });
  // Each word is a box, so that no line breaks inside a flag.
  whenChanged(() => state.command, () => refill(command, state.command.split(/( )/).map((x) => (x === " " ? x : html("span", {}, x)))));
  return html("section", { "aria-label": say("train") }, html("div", { class: "bar" }, html("h2", {}, say("train")), copy), command);
}

function countsPart(renamed) {
  const counts = html("div", { class: "counts" });
  const element = html("section", { "aria-label": say("labels") }, html("h2", {}, say("labels")), note(say("labelsHelp")), counts);
  whenChanged(() => state.labels, () => {
    const most = Math.max(1, ...state.labels.map((x) => x.count));
    element.hidden = !state.labels.length;
    refill(counts, [...state.labels].sort((a, b) => b.count - a.count).map(({ name, count }) =>
      button([html("span", {}, name), html("span", { class: "note" }, count.toLocaleString())], () => askToRename(name, renamed),
        { title: say("renameTitle", name), style: `--share: ${(100 * count) / most}%` })));
  });
  return element;
}

// The labels come last, as there may be 150 of them for the Tab key to get through.
const sidePanel = (renamed) => html("aside", {}, progressPart(), estimatePart(), commandPart(), countsPart(renamed));
