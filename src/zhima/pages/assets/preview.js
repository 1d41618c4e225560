// The page of `zhima preview --out`: one text under several recipes.

const PAPERS = {
  bert: "BERT", ernie: "ERNIE", spanbert: "SpanBERT", albert: "ALBERT", xlnet: "XLNet",
  gpt: "GPT", gpt2: "GPT-2", elmo: "ELMo",
};
const WORDINGS = {
  Tokens: "Single tokens, chosen uniformly.",
  NGrams: "Runs of a few whole words.",
  Spans: "Spans of whole words, of geometric length.",
  SpansInContext: "Short spans, each with some context around it.",
  basic: "Single words, or Chinese characters.",
  phrase: "Whole words and phrases.",
  entity: "Whole words, phrases and entities.",
  SpanBoundary: "Each is also predicted from the two tokens that bound it.",
  PermutationLm: "Nothing is masked: the targets are predicted in the numbered order.",
  IsNext: "The second text follows the first in the corpus.",
  NotNext: "The second text is from elsewhere in the corpus.",
  "in order": "The two texts are adjacent, and in the corpus's order.",
  swapped: "The two texts are adjacent, and the later one is fed first.",
  CausalLm: "Every token is predicted from those before it.",
  BidirectionalLm: "Every word is predicted from those before it, and again from those after.",
};

const token = (name, above, ...classes) =>
  html("span", { class: ["token", ...classes].filter(Boolean).join(" ") }, html("small", {}, above), html("span", {}, name));

function recipeCard({ recipe, stage, masker, objective }, text, { targets, boundaries }) {
  const fates = new Map(targets.map(([at, ...fate]) => [at, fate]));
  const tokens = text.map(({ name, special, starts, unit }, i) => {
    const classes = [special && "special", starts, stage && unit];
    if (boundaries.includes(i)) return token(name, "boundary", "boundary", ...classes);
    if (!fates.has(i)) return token(name, "", ...classes);
    const [fate, fed, turn] = fates.get(i);
    const [above, kind] = !masker ? ["", "every"] : turn ? [`${turn}`, "ordered"] : [fate === "kept" ? "kept" : fed, fate];
    return token(name, above, "target", kind, ...classes);
  });
  const words = text.filter((x, i) => !x.special || fates.has(i)).length;
  return html("section", {},
    html("div", { class: "bar" },
      html("h2", {}, (PAPERS[recipe] ?? recipe) + (stage ? `, ${stage} stage` : "")),
      note(`${targets.length} of ${words} tokens`)),
    note([WORDINGS[stage || masker] ?? masker, WORDINGS[objective]].filter(Boolean).join(" ")),
    ["phrase", "entity"].includes(stage) && note(data.guessed
      ? "With no --terms, phrases and entities are guessed by rules, so some are wrong and some are missed."
      : "The phrases and entities are those of --terms."),
    html("div", { class: "tokens" }, tokens));
}

function pairCard({ recipe, draws }, draw) {
  const { label, text } = draws[draw % draws.length], title = `${PAPERS[recipe] ?? recipe}, a pair`;
  return html("section", { "aria-label": title },
    html("div", { class: "bar" }, html("h2", {}, title), html("strong", {}, label)),
    note(WORDINGS[label]),
    html("div", { class: "tokens" }, text.map(({ name, special, starts }) => token(name, "", special && "special", starts))));
}

const openings = data.texts.map((text) => clipped(text.filter((x) => !x.special).map((x) => x.name).join(" "), 200));
const list = chooser("Text", show), cards = columns(), pairs = columns(), draws = data.cards[0].draws[0].length;

function show() {
  const text = list.offer(openings), draw = chosen("draw", draws);
  cards.replaceChildren(...data.cards.map((card) => recipeCard(card, data.texts[text], card.draws[text][draw])));
  pairs.replaceChildren(...data.pairs.filter((x) => x.draws.length).map((x) => pairCard(x, draw)));
}

function drawAgain() {
  choose({ draw: (chosen("draw", draws) + 1) % draws });
  show();
}

show();
mount(
  heading("preview",
    note("The same text under each recipe. Shaded tokens are targets, with what the model is fed above them."),
    html("div", { class: "controls note" },
      token("masked", "[MASK]", "target", "masked"), token("replaced", "random", "target", "random"),
      token("unchanged", "kept", "target", "kept"), token("in order", "1", "target", "ordered"),
      token("span's edge", "boundary", "boundary"), token("phrase", "", "phrase"), token("entity", "", "entity"))),
  html("section", { class: "sticky" },
    html("div", { class: "controls" }, list, html("button", { click: drawAgain }, "Draw again"))),
  cards, pairs);
