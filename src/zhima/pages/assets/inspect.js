// The page of `zhima inspect`.

function attentionCards() {
  const state = { kind: 0, layer: data.layer, head: data.head, token: 0 };
  const change = (changes) => show(Object.assign(state, changes));
  const choosers = Object.fromEntries(
    Object.entries({ kind: "Attention", layer: "Layer", head: "Head", token: "Token" })
      .map(([key, name]) => [key, chooser(name, (i) => change({ [key]: i }))]));
  const cards = {
    grid: figure("Every head", "Choose one by click or arrow keys. Each is shaded up to its own largest weight."),
    map: figure("One head", "A row is a query, and shares a weight of 1 among the keys. The shade is the weight's root."),
    lines: figure("Lines between tokens", "From each query above to the keys that it reads below."),
    steps: figure("Step by step",
      "The chosen token's output of this head. A bias of −∞ hides a key." +
      (data.order ? " In XLNet, q includes the vector u, and the bias holds the position and segment terms." : "")),
  };
  cards.steps.classList.add("tall");
  const grids = [], revealToken = () => cards.lines.reveal(".strong");

  function show() {
    const maps = data.attention[state.kind], [layers, heads] = maps.roots.shape;
    state.layer = Math.min(state.layer, layers - 1);
    state.token = Math.min(state.token, maps.queries.length - 1);
    const { kind, layer, head, token } = state, numbered = (n) => range(n).map((i) => `${i + 1}`);
    choosers.kind.offer(data.attention.map((x) => x.name), kind);
    choosers.layer.offer(numbered(layers), layer);
    choosers.head.offer(numbered(heads), head);
    choosers.token.offer(maps.queries.map((name, i) => `${i + 1}  ${name}`), token);

    grids[kind] ??= headGrid(maps, (layer, head) => change({ layer, head }));
    if (!grids[kind].isConnected) cards.grid.show(grids[kind]);
    grids[kind].mark(layer, head);
    const weights = headWeights(maps, layer, head), pick = (token) => change({ token });
    cards.map.show(headMap(maps, weights, token, pick));
    cards.lines.show(headLines(maps, weights, token, pick));
    revealToken();
    const vectors = maps.worked[`${layer},${head}`];
    cards.steps.show(vectors ? steps(maps, vectors, token) : note(
      `To stay small, this page holds the vectors of layer ${data.layer + 1}, head ${data.head + 1} alone. ` +
      `For this head, make the page again with --layer ${layer + 1} --head ${head + 1}.`));
  }

  change({ token: Math.floor(data.attention[0].queries.length / 2) });
  requestAnimationFrame(revealToken); // by then the cards are on the page
  const { kind, ...others } = choosers;
  return [
    html("section", { class: "sticky" },
      html("div", { class: "controls" }, data.attention.length > 1 && kind, Object.values(others))),
    columns(cards.grid, cards.map), cards.lines, cards.steps,
  ];
}

filled(main, {}, [
  heading("inspect", [...data.texts, ...(data.translation ? [`→ ${data.translation}`] : [])]
    .map((text) => html("p", { class: "text" }, text))),
  data.prediction && predictionCards(data.prediction),
  data.order && orderCards(data.order, data.attention[0].keys),
  data.elmo && elmoCards(data.elmo),
  data.attention && attentionCards(),
]);
