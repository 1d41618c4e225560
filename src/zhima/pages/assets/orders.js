// XLNet's two masks, for the order that the page was made with or for one that is typed on it.

const orderWritten = (rows) => rows.map((row) => row + 1).join(" → ");

/** The tokens of the text that an order leaves out. They come before it, and are not predicted. */
const contextOf = (rows, special) => range(special.length).filter((i) => !special[i] && !rows.includes(i));

/** The `rows` that a text such as "3, 2, 4" or "[3; 2; 4]" names, or else its `fault`. Any punctuation separates. */
function orderRead(text, count) {
  const rows = [];
  for (const word of text.normalize("NFKC").match(/[\p{L}\p{N}]+/gu) ?? []) {
    if (!/^\d+$/.test(word) || word < 1 || word > count) return { fault: `There is no token ${word}: they go from 1 to ${count}.` };
    if (rows.includes(word - 1)) return { fault: `Token ${word} is named twice.` };
    rows.push(word - 1);
  }
  return rows.length ? { rows } : { fault: "Name some tokens by number, such as 2, 1." };
}

/** What to say if some rows of a matrix are all zero, as those of the query stream can be. */
function nothingToSee(names, matrix, context) {
  const blind = range(names.length).filter((i) => !sum(matrix[i]));
  if (!blind.length) return null;
  const one = `${blind[0] + 1}, “${names[blind[0]]}”,`;
  const first =
    blind.length > 1 ? `Nothing comes before the ${blind.length} tokens of context. So the query of each`
    : context.includes(blind[0]) ? `Token ${one} is context, and nothing comes before it. So its query`
    : `Nothing comes before token ${one} in the order. So its query`;
  return `${first} has nothing to see: its weights and its output are all 0.`;
}

const MASK_KEY = { name: "A column is", shades: [[0.85, "seen"], [0, "hidden"]] };

function orderCards({ rows: given, special }, tokens) {
  const names = tokens.map((token, i) => `${i + 1} ${token}`), all = range(tokens.length);
  const masks = [
    [(own, other) => own >= other, figure("Content mask", "A row's content sees itself, and the tokens before it in the order.")],
    [(own, other) => own > other, figure("Query mask", "A row's query, which predicts it, sees only the tokens before it in the order.")],
  ];
  const roles = html("div", { class: "tokens" });
  let order;
  const show = (rows) => {
    order = rows;
    const turns = [...rows, ...all.filter((i) => special[i] && !rows.includes(i))], ranks = all.map((i) => turns.indexOf(i));
    const context = contextOf(rows, special);
    roles.replaceChildren(...names.map((name, i) => {
      const [role, kind] =
        rows.includes(i) ? [`turn ${rows.indexOf(i) + 1}`, "ordered"] : special[i] ? ["last", "special"] : ["context", "context"];
      return html("span", { class: `token word target ${kind}` }, html("small", {}, role), html("span", {}, name));
    }));
    for (const [sees, card] of masks) {
      const seen = ranks.map((own) => ranks.map((other) => Number(sees(own, other))));
      const cells = {
        strength: (i, j) => 0.85 * seen[i][j], value: (i, j) => (seen[i][j] ? "seen" : "hidden"), key: MASK_KEY, context,
      };
      card.show((room) => heatMap(room, names, names, cells), `Order ${orderWritten(rows)}`, nothingToSee(tokens, seen, context));
    }
  };
  const read = () => {
    const { rows, fault } = orderRead(field.value, tokens.length);
    field.setAttribute("aria-invalid", !rows);
    problem.textContent = fault ?? "";
    if (!rows) return;
    remember({ order: rows.map((row) => row + 1) });
    show(rows);
  };
  const shuffle = () => {
    field.value = orderWritten(order.map((row) => [Math.random(), row]).sort(([a], [b]) => a - b).map(([, row]) => row));
    read();
  };
  show(orderRead(choices.get("order") ?? "", tokens.length).rows ?? given);
  const field = html("input", { value: orderWritten(order), size: 40, autocomplete: "off", input: read });
  const problem = html("p", { class: "remark", role: "status" });
  return [
    html("section", {},
      html("h2", {}, "Factorisation order"),
      note("Name some or all of the tokens by number. Text that is left out is context, and special tokens come last. ",
        "This redraws the two masks; the streams' attention keeps the order that the page was made with."),
      html("div", { class: "controls" }, html("label", {}, "Order", field), html("button", { click: shuffle }, "Shuffle")),
      problem, roles),
    columns(masks.map(([, card]) => card)),
  ];
}
