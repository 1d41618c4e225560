// The texts that have a label, a page at a time.

/** `correct` is called with the id of the text that the user chooses. */
function labelledList(correct) {
  const earlierStarts = [];
  let start = 0, shown = 0, latest = 0, chosenId = null;

  function fromTheTop() {
    [start, earlierStarts.length] = [0, 0];
    load();
  }
  function turnTo(place) {
    start = place;
    load().then(() => rows.querySelector("button")?.focus());
  }
  const search = textBox(say("searchList"), { type: "search", input: fromTheTop });
  const filter = html("select", { "aria-label": say("labels"), change: fromTheTop });
  const rows = html("div", { class: "rows" }), place = html("span", { class: "note", role: "status" });
  const previous = button(say("previous"), () => turnTo(earlierStarts.pop() ?? 0));
  const next = button(say("next"), () => {
    earlierStarts.push(start);
    turnTo(start + shown);
  });
  const element = html("section", { "aria-label": say("listTab"), tabindex: -1 },
    html("div", { class: "actions filters" }, search, filter), note(say("listHelp")), rows,
    html("div", { class: "actions" }, place, previous, next));

  whenChanged(labelNames, () => {
    const kept = filter.value;
    refill(filter, html("option", { value: "" }, say("anyLabel")),
      labelNames().sort().map((name) => html("option", { value: name, selected: name === kept }, name)));
  });

  const row = ({ id, text, pair, label, doubtful, guess }) =>
    button([
      html("span", { class: "row-text", dir: "auto" }, pair == null ? text : `${text}\n${pair}`),
      html("span", { class: "chip" }, described(label)),
      doubtful && html("span", { class: "remark" }, guess ? say("doubtfulGuess", guess) : say("doubtful")),
    ], () => correct((chosenId = id)), { "data-id": id });

  async function load() {
    const request = ++latest, query = new URLSearchParams({ search: search.value, start });
    if (filter.value) query.set("label", filter.value);
    const reply = await ask(`labelled?${query}`).catch((failure) => raiseAlarm("failed", failure));
    if (!reply || request !== latest) return;
    if (start && !reply.rows.length) return fromTheTop();
    shown = reply.rows.length;
    refill(rows, reply.rows.map(row));
    place.textContent = shown ? say("shownOf", start + 1, start + shown, reply.total) : say("nothingListed");
    previous.hidden = !start;
    next.hidden = start + shown >= reply.total;
  }

  return {
    element, load,

    /** After a correction, go on from the same row. */
    async focus() {
      element.focus({ preventScroll: true });
      await load();
      if (document.activeElement === element) rows.querySelector(`[data-id="${chosenId}"]`)?.focus();
      chosenId = null;
    },
  };
}
