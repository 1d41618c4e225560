// The page of `zhima inspect`.

function attentionCards() {
  const choosers = Object.fromEntries(["Attention", "Layer", "Head", "Token"].map((name) => [name, chooser(name, show)]));
  const cards = {
    grid: figure("Every head", "Choose one by click or arrow keys. Each is shaded up to its own largest weight."),
    map: figure("One head", "A row is a query, and shares a weight of 1 among the keys. The shade is the weight's root."),
    lines: figure("Lines between tokens",
      "From each query above to the keys that it reads below. If not all fit, the nearest queries and the heaviest keys."),
    steps: figure("Step by step",
      "The chosen token's output of this head. A bias of −∞ hides a key." +
      (data.order ? " In XLNet, q includes the vector u, and the bias holds the position and segment terms." : "")),
  };
  const grids = {};
  const change = (indices) => {
    choose(indices);
    show();
  };

  function show() {
    const kind = choosers.Attention.offer(data.attention.map((x) => x.name));
    const maps = data.attention[kind], [layers, heads] = maps.roots.shape, numbered = (n) => range(n).map((i) => `${i + 1}`);
    const layer = choosers.Layer.offer(numbered(layers), data.layer), head = choosers.Head.offer(numbered(heads), data.head);
    // XLNet's first kind of attention is plain, and the two streams follow the order.
    const ordered = data.order && kind > 0, context = ordered ? contextOf(data.order.rows, data.order.special) : [];
    const tokens = maps.queries.map((_, i) => `${i + 1}  ${withRole(maps.queries, i, context)}`);
    const token = choosers.Token.offer(tokens, Math.floor(tokens.length / 2));
    const weights = headWeights(maps, layer, head), vectors = maps.worked[`${layer},${head}`];
    const pickHead = (layer, head) => change({ layer, head }), pickToken = (token) => change({ token });

    const of = (...more) =>
      [maps.name, ...more, ordered && `order ${orderWritten(data.order.rows)}`].filter(Boolean).join(", ");
    const ofHead = of(`layer ${layer + 1}`, `head ${head + 1}`);
    const ofToken = of(`layer ${layer + 1}`, `head ${head + 1}`, `token ${token + 1}`);
    const blind = nothingToSee(maps.queries, weights, context), ownBlind = !sum(weights[token]) && blind;
    cards.grid.show((room) => (grids[[kind, room]] ??= headGrid(room, maps, pickHead)).mark(layer, head), of());
    cards.map.show((room) => headMap(room, maps, weights, token, pickToken, context), ofHead, blind);
    cards.lines.show((room) => headLines(room, maps, weights, token, pickToken, context), ofToken, ownBlind);
    cards.steps.show((room) => (vectors ? steps(room, maps, vectors, token) : note(
      `To stay small, this page holds the vectors of layer ${data.layer + 1}, head ${data.head + 1} alone. ` +
      `For this head, make the page again with --layer ${layer + 1} --head ${head + 1}.`)), ofToken, ownBlind);
  }

  show();
  const { Attention, ...others } = choosers;
  return [
    html("section", { class: "sticky" },
      html("div", { class: "controls" }, data.attention.length > 1 && Attention, Object.values(others))),
    columns(cards.grid, cards.map), cards.lines, cards.steps,
  ];
}

mount(
  heading("inspect", [...data.texts, ...(data.translation ? [`→ ${data.translation}`] : [])]
    .map((text) => passage("text", html("p", {}, text)))),
  data.prediction && predictionCards(data.prediction),
  headCards(data),
  data.order && orderCards(data.order, data.attention[0].keys),
  data.elmo && elmoCards(data.elmo),
  data.attention && attentionCards());
