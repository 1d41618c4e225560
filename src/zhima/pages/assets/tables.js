// Tables for reports. One that is wider than its card becomes a list, with a few lines for each row.

const WIDEST_UNBROKEN = 200;

/** A column is [name, a row's value, how to write a number]. Its heading sorts the rows. `given` words their first order. */
function table(title, caption, rows, fields, given = "") {
  const key = title.toLowerCase().replace(/\W+/g, "-"), body = html("tbody"), order = html("span");
  const texts = ([, value, write], row) => (value(row) == null ? [] : write ? [write(value(row))] : [value(row)].flat());
  const kinds = fields.map((field) =>
    (field[2] ? "number" : widest(rows.flatMap((row) => texts(field, row)), 14) > WIDEST_UNBROKEN ? "prose" : "name"));
  const line = (row) => html("tr", {}, fields.map((field, i) =>
    html("td", { class: kinds[i], "data-name": field[0] }, texts(field, row).map((text) => html("p", {}, text)))));

  // The choice is a column's number, which is negative for a descending order.
  const sort = () => {
    const by = Number(choices.get(key)), column = Math.abs(by) - 1, [name, value, write] = fields[column] ?? [];
    const before = (a, b) => (write ? value(a) - value(b) : `${value(a)}`.localeCompare(value(b)));
    body.replaceChildren(...(value ? rows.toSorted((a, b) => Math.sign(by) * before(a, b)) : rows).map(line));
    const direction = write ? ["lowest first", "highest first"] : ["A to Z", "Z to A"];
    order.textContent = value ? `Sorted by ${name}, ${direction[Number(by < 0)]}.` : given;
    headings.forEach((cell, i) => (cell.ariaSort = i !== column ? null : by > 0 ? "ascending" : "descending"));
  };
  const headings = fields.map(([name], i) => {
    const click = () => {
      remember({ [key]: Number(choices.get(key)) === i + 1 ? -(i + 1) : i + 1 });
      sort();
    };
    return html("th", { class: kinds[i] }, html("button", { click }, name));
  });
  sort();

  const whole = html("table", {}, html("thead", {}, html("tr", {}, headings)), body);
  const { view, cue, check } = scroller({ class: "short" }, whole);
  layouts.push(() => {
    whole.classList.remove("listed");
    whole.classList.toggle("listed", view.scrollWidth > view.clientWidth);
    check();
  });
  return html("section", { "aria-label": title }, html("h2", {}, title), note(caption, " ", order), view, cue);
}
