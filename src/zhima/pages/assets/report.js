// `report.html`. Each card is there if the data has its part.

const NAMES = {
  accuracy: "Accuracy", f1: "F1", macro_f1: "Macro-F1", exact_match: "Exact match", spearman: "Spearman",
  pearson: "Pearson", chrf: "chrF", bleu: "BLEU", loss: "Training loss", dev_loss: "Held-out loss",
  unigram_loss: "Unigram loss", rmse: "RMSE", mae: "Mean absolute error",
};
const LOSSES = { least: 0.1 };
const count = (n) => n.toLocaleString("en");
const significant = (x) => x.toLocaleString("en", { maximumSignificantDigits: 4 });
const several = (n, thing) => `${count(n)} ${thing}${n === 1 ? "" : "s"}`;
const isShare = (name) => /accuracy|f1|match/.test(name);
const written = (name, x) =>
  x == null ? "–"
  : isShare(name) ? percent(x)
  : /rmse|mae/.test(name) ? significant(x)
  : fixed(x, /chrf|bleu/.test(name) ? 1 : 3);

const tile = ({ name, value, interval }) => html("section", {},
  note(NAMES[name]), html("strong", {}, written(name, value)),
  interval && note(`95% interval ${interval.map((x) => written(name, x)).join(" to ")}`),
  data.teacher?.[name] != null && !data.agreement && note(`The teacher has ${written(name, data.teacher[name])}`));

function curveCards(logged) {
  // Pretraining scores the tokens alone, so that is the term to draw beside the held-out loss.
  const alone = logged.unigram_loss && logged.tokens_loss, curves = { ...logged, loss: alone || logged.loss };
  const terms = Object.keys(logged).filter((name) => name.endsWith("_loss") && !NAMES[name]);
  const card = (title, caption, names, y) => names.length > 0 && figure(title, caption, chart(
    names.map((x) => ({ name: NAMES[x], points: curves[x], dense: x === "loss", dashed: x === "unigram_loss" })),
    { x: STEPS, y, marks: data.marks }));
  const names = Object.keys(NAMES).filter((name) => curves[name]), scores = names.filter((name) => !name.endsWith("loss"));
  const scale = scores.every(isShare) ? SHARES : curves.chrf ? { least: 5, most: 100 } : { least: 0.05, most: 1 };
  const caption =
    curves.unigram_loss ? "In nats for each target token. Below the dashed line the model is using context."
    : curves.dev_loss ? "A held-out loss that climbs while the training loss falls is a sign of overfitting."
    : "On the batch of every tenth step.";
  return [
    card("Loss", caption, names.filter((name) => !scores.includes(name)), LOSSES),
    terms.length > 1 && figure("Terms of the training loss", "Training lowers their weighted sum.", chart(
      terms.map((x) => ({ name: x.replace("_loss", ""), points: logged[x], dense: true })), { x: STEPS, y: LOSSES })),
    card("Held-out scores", "Each time that the model was scored.", scores, scale),
  ];
}

function calibrationCard(bins) {
  const total = sum(bins.map((bin) => bin.count));
  const error = sum(bins.map((bin) => bin.count * Math.abs(bin.score - bin.right))) / total;
  const points = bins.map((bin) => [
    bin.score, bin.right, 2.5 + 7 * Math.sqrt(bin.count / total),
    `${several(bin.count, "answer")} with a score of ${percent(bin.score)}: ${percent(bin.right)} right`,
  ]);
  return figure("Calibration",
    `Scores miss the share that is right by ${percent(error)} on average. Larger dots have more answers.` +
      (data.fitted ? " The scores were calibrated on these rows, so new ones may fit less well." : ""),
    chart([{ name: "This model", points }, { name: "Perfect", points: [[0, 0], [1, 1]], dashed: true }],
      { x: { ...SHARES, name: "Score" }, y: { ...SHARES, name: "Share that is right" } }));
}

function coverageCard({ coverage, promised }) {
  const seen = { name: "Seen on these rows", dense: true, points: coverage.map((x) => [x.answered, x.error]) };
  const points = promised.map(({ max_error: most, answered, error }) => [
    answered, most, undefined,
    `--max-error ${most} answers ${percent(answered)} of these rows, and is wrong on ${percent(error)} of those`,
  ]);
  const promise = promised.length
    ? `The dashed line shows how many it answers at each --max-error. The least that it takes is ${promised[0].max_error}.`
    : "This model has no thresholds to promise an error by, so it does not take --max-error.";
  return figure("Answers against errors",
    `The model answers the rows that it is surest of, and leaves the rest. ${promise}`,
    chart([seen, { name: "Promised, with 90% confidence", dashed: true, stairs: true, points }],
      { x: { ...SHARES, name: "Rows answered" }, y: { ...SHARES, name: "Wrong answers" } }));
}

/** A table of the user's rows, with what finds each one again. */
function rowsCard(title, caption, rows, fields) {
  const files = [...new Set(rows.map((x) => x.file))], one = files.length === 1;
  const place = [...(one ? [] : [["File", (x) => x.file]]), ["Row", (x) => x.row, String]];
  return table(title, [caption, one && files[0] && ` Rows are numbered as in ${files[0]}.`], rows,
    [...place, ["Input", (x) => x.texts], ...fields]);
}

const suspectsCard = ({ rows, count: all, sheet }) => rowsCard("Likely wrong labels",
  `Heads that were fitted without them disagree with ${several(all, "training row")}. All are in ${sheet}, beside this page.`,
  rows, [["In the file", (x) => x.label], ["Guess", (x) => x.guess], ["Doubt", (x) => x.doubt, percent]]);

const candidatesCard = ({ candidates, chosen_by: measure }) => table("Candidates",
  `A lower ${measure === "Brier" ? "Brier score" : measure} is better, and a dearer candidate had to win clearly. Compare only lines with the same rows.`,
  candidates, [
    ["Candidate", (x) => x.name], ["Chosen", (x) => (x.chosen ? "yes" : "")], [measure, (x) => x.error, (x) => fixed(x, 3)],
    ...(candidates[0].accuracy == null ? [] : [[NAMES.accuracy, (x) => x.accuracy, percent]]), ["Rows", (x) => x.rows, count],
  ]);

function valuesCard(points) {
  const ends = [Math.min, Math.max].map((end) => end(...points.map(([truth]) => truth)));
  const rows = { name: "Predicted", points: points.toSorted(([a], [b]) => a - b), loose: true };
  return figure("Predicted against true", "A dot for each row, or for a thousand of them.",
    chart([rows, { name: "Perfect", points: ends.map((x) => [x, x]), dashed: true }],
      { x: { name: "True" }, y: { name: "Predicted" } }));
}

const labelsCard = (labels) => table("Scores by label", "", labels.toSorted((a, b) => a.f1 - b.f1), [
  ["Label", (x) => x.label], ["Precision", (x) => x.precision, percent], ["Recall", (x) => x.recall, percent],
  ["F1", (x) => x.f1, percent], ["Rows", (x) => x.rows, count],
], "The weakest first.");

const confusedCard = (pairs) => table("Most confused", "Labels that are often confused may overlap in meaning.", pairs,
  [["True", (x) => x[0]], ["Predicted", (x) => x[1]], ["Times", (x) => x[2], count]]);

function mistakesCard({ mistakes, ranked_by: by, reviewed, agreement }) {
  const [title, write] = by === "Score" ? ["Most confident mistakes", percent] : ["Largest errors", significant];
  // A run that an older version began may keep a score that has no count.
  const tally = reviewed && (by === "Score" ? `${several(reviewed.mistakes, "mistake")} in ` : "Among ") +
    several(reviewed.rows, "row") + (mistakes.length < reviewed.mistakes ? `; the worst ${mistakes.length} are here. ` : ". ");
  const advice = agreement ? "Here the student departs from its teacher." : "Often it is the file that is wrong.";
  return rowsCard(title, [tally, advice], mistakes,
    [[agreement ? "Teacher" : "In the file", (x) => x.truth], ["Predicted", (x) => x.said], [by, (x) => x.weight, write]]);
}

function repeatCard({ command, settings }) {
  const line = html("pre", {}, command);
  const missing = new Set(command.match(/(?<=[ '=])(DATA|CORPUS|DEV|TEST|UNLABELLED|LABELS)(?=[ '])/g));
  const copy = html("button", {
    // Unlike navigator.clipboard, this works in a page that is served over plain HTTP.
    click: () => {
      getSelection().selectAllChildren(line);
      copy.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
    },
    blur: () => (copy.textContent = "Copy"),
  }, "Copy");
  return html("section", { "aria-label": "To repeat it" },
    html("div", { class: "bar" }, html("h2", {}, "To repeat it"), copy), line,
    [...missing].map((name) => note(`${name} stands for data that was not read from a file. Put a file of it there.`)),
    command.includes("recipe=RECIPE") && note("RECIPE stands for your own Recipe object."),
    settings && [note("This run's run.toml has these settings."), passage("short", html("pre", {}, settings))]);
}

function comparisonCards(arms, tfidf) {
  const baseline = { name: "TF-IDF", ...tfidf };
  const points = (x) => `${x < 0 ? "−" : "+"}${fixed(Math.abs(100 * x), 1)}`;
  const gain = (title, key) =>
    [[title, (x) => x[key]?.mean, points], ["95% interval", (x) => x[key]?.interval.map(points).join(" to ")]];
  const models = arms.flatMap((arm) => [arm, { ...arm.control, name: `${arm.name} control` }]);
  const gains = arms.map(({ name, curves, unigram_loss: unigram }) =>
    ({ name, points: (curves.dev_loss ?? []).map(([step, loss]) => [step, unigram - loss]) }));
  return [
    table("Results", "A control is the same model before pretraining. Gains are in points of accuracy.", [...arms, baseline], [
      ["Name", (x) => x.name], [NAMES.accuracy, (x) => x.accuracy.mean, percent], ["± sd", (x) => x.accuracy.sd, percent],
      ["Control", (x) => x.control?.accuracy.mean, percent], ...gain("Gain", "gain"), ...gain("Over TF-IDF", "over_tfidf"),
      [NAMES.macro_f1, (x) => x.macro_f1.mean, percent], ["Steps", (x) => x.steps, count], ["Tokens", (x) => x.tokens, count],
    ]),
    columns(
      figure("Accuracy after fine-tuning", "A dot for each seed, and a stroke at their mean.", spreads([...models, baseline])),
      gains.some((x) => x.points.length) &&
        figure("Pretraining", "Held-out loss, against each recipe's own baseline.",
          chart(gains, { x: STEPS, y: { ...LOSSES, name: "Nats under the unigram loss" } }))),
    html("section", {}, html("h2", {}, "The runs"),
      note("Each run's folder has its run.toml and a report of its own. These are the settings of pretraining."),
      arms.map((arm) => html("details", {}, html("summary", {}, arm.name), html("pre", {}, arm.settings)))),
  ];
}

mount(
  heading("report", html("dl", { class: "facts" }, data.facts.map(([name, x]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, typeof x === "number" ? count(x) : x))))),
  data.outcome && html("section", { "aria-label": "What was saved" },
    html("h2", {}, "What was saved"), html("p", {}, data.outcome.join(" "))),
  html("div", { class: "tiles" }, data.scores.map(tile)),
  data.candidates?.length > 1 && candidatesCard(data),
  columns(
    data.curves && curveCards(data.curves),
    data.labels.length > 0 && labelsCard(data.labels),
    data.confused?.length > 0 && confusedCard(data.confused),
    data.calibration?.length > 0 && calibrationCard(data.calibration),
    data.coverage?.length > 1 && coverageCard(data),
    data.points && valuesCard(data.points)),
  data.mistakes?.length > 0 && mistakesCard(data),
  data.suspects && suspectsCard(data.suspects),
  data.arms && comparisonCards(data.arms, data.tfidf),
  data.command && repeatCard(data));
