// Views by word: what drove a prediction, and ELMo's layers.

function drivers(room, words, effects) {
  const peak = largest(effects) || 1, digits = clamp(Math.ceil(Math.log10(20 / peak)), 0, 6);
  let x = 0, y = 0, width = 0;
  const chips = words.map(({ text, side }, i) => {
    const name = clipped(text, 240, 15), number = fixed(effects[i], digits);
    const size = Math.max(widthOf(name, 15), widthOf(number, 11) - 4) + 12, newSide = i && side !== words[i - 1].side;
    if (x + size > room || newSide) [x, y] = [0, y + (newSide ? 58 : 46)];
    const middle = x + size / 2;
    width = Math.max(width, x + size);
    x += size + 2;
    return [
      box(middle - size / 2, y, size, 26, { rx: 4, ...shade((0.6 * effects[i]) / peak) }),
      label(middle, y + 13, name, { "text-anchor": "middle", "font-size": 15 }),
      label(middle, y + 35, number, { "text-anchor": "middle", "font-size": 11, fill: "var(--faint)" }),
    ];
  });
  return drawing(width, y + 44, null, chips);
}

function predictionCards({ caption: says, words, claims, others, more }) {
  if (!claims.length) return html("section", {}, html("h2", {}, "Prediction"), html("p", {}, "Nothing was found."));
  const scored = others.length ? others : claims.filter((x) => x.score != null).map((x) => [x.text, x.score]);
  const said = (others.length > 0 || !scored.length) && // else the scores below repeat it
    passage("text", html("p", {}, html("strong", {}, claims.map((claim) => claim.text).join(" · "))));
  const caption = says + (more ? ` ${more} more are not shown.` : "");
  const show = () => {
    const { text, effects } = claims[list.offer(claims.map((claim) => claim.text))];
    card.show((room) => drivers(room, words, effects), `For “${text}”`);
  };
  const list = chooser("For", show);
  const card = figure("Which words drove it",
    `How far ${claims[0].unit} falls when each word is left out. Blue speaks for the prediction, and orange against.`,
    null, claims.length > 1 && list);
  show();
  return columns(figure("Prediction", caption, (room) => (scored.length ? bars(room, scored) : note()), said), card);
}

function elmoCards({ words, layers, mix, gamma, cosines }) {
  const key = { name: "Cosine", shades: [-1, -0.5, 0, 0.5, 1].map((x) => [x, `${x}`.replace("-", "−")]) };
  const likeness = (layer) => (room) => {
    const strength = (i, j) => slice(cosines, layer, i)[j];
    return heatMap(room, words, words, { strength, value: (i, j) => fixed(strength(i, j)), key });
  };
  const even = mix.every((share) => share === mix[0]) ? " They are equal until a task is trained." : "";
  const cards = columns(layers.map((name, i) =>
    figure(name, "Cosines between the words' vectors, less their mean.", likeness(i))));
  cards.classList.add("narrow");
  return [
    figure("The mix of layers", `A task reads γ Σ sⱼ hⱼ, with γ = ${gamma.toFixed(3)} and these shares sⱼ.${even}`,
      (room) => bars(room, layers.map((name, i) => [name, mix[i]]))),
    cards,
  ];
}
