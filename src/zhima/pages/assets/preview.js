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
    html("div", { class: "tokens" }, tokens));
}

const state = { text: 0, draw: 0 }, cards = columns();
function show(changes) {
  const { text, draw } = Object.assign(state, changes);
  cards.replaceChildren(...data.cards.map((card) =>
    recipeCard(card, data.texts[text], card.draws[text][draw % card.draws[text].length])));
}
const openings = data.texts.map((text) => clipped(text.filter((x) => !x.special).map((x) => x.name).join(" "), 30));

show({});
main.append(
  heading("preview", note("The same text under each recipe. Shaded tokens are targets, with what the model is fed above them.")),
  html("section", { class: "sticky" }, html("div", { class: "controls" },
    chooser("Text", (text) => show({ text })).offer(openings, 0),
    html("button", { click: () => show({ draw: state.draw + 1 }) }, "Draw again"),
    html("span", { class: "controls note" },
      token("masked", "[MASK]", "target", "masked"), token("replaced", "random", "target", "random"),
      token("unchanged", "kept", "target", "kept"), token("in order", "1", "target", "ordered"),
      token("span's edge", "boundary", "boundary"), token("phrase", "", "phrase"), token("entity", "", "entity")))),
  cards);
