// XLNet's two masks. Another order of the same tokens only moves the rows and columns of the model's own.

function orderCards({ rows, content, query }, tokens) {
  const names = tokens.map((token, i) => `${i + 1} ${token}`);
  const cards = [
    [content, figure("Content mask", "A row's content sees itself, and the tokens before it in the order.")],
    [query, figure("Query mask", "A row's query, which predicts it, sees only the tokens before it in the order.")],
  ];
  const show = (order) => {
    const source = range(tokens.length);
    order.forEach((row, turn) => (source[row] = rows[turn]));
    for (const [mask, card] of cards) {
      const seen = (i, j) => slice(mask, source[i])[source[j]];
      card.show(heatMap(names, names, (i, j) => [0.85 * seen(i, j), seen(i, j) ? "seen" : "hidden"], { room: 360 }));
    }
  };
  const written = (order) => order.map((row) => row + 1).join(" → ");
  const read = () => {
    const order = (field.value.match(/\d+/g) ?? []).map((number) => number - 1);
    const valid = order.toSorted().join() === rows.toSorted().join();
    field.setAttribute("aria-invalid", !valid);
    problem.textContent = valid ? "" : `Use each of these once: ${written(rows)}`;
    if (valid) show(order);
  };
  const field = html("input", { value: written(rows), size: 40, input: read });
  const problem = html("span", { class: "note", role: "status" });
  const shuffle = () => {
    field.value = written(rows.map((row) => [Math.random(), row]).sort(([a], [b]) => a - b).map(([, row]) => row));
    read();
  };
  show(rows);
  return [
    html("section", {},
      html("h2", {}, "Factorisation order"),
      note(`Text outside the order is context, and special tokens come last. The streams' attention below is for ${written(rows)}.`),
      html("div", { class: "controls" },
        html("label", {}, "Order", field), html("button", { click: shuffle }, "Shuffle"), problem)),
    columns(cards.map(([, card]) => card)),
  ];
}
