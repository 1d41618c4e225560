// The search box and the list of labels under it. The order is fixed for as long as a text is shown.

/** `pick` is called with a name. With `isTicked`, the labels have check boxes. */
function labelPicker(pick, isTicked) {
  let names = [], scores = new Map(), digits = new Map(), preferred = null;
  let options = [], at = -1;

  const input = textBox(say("search"), {
    role: "combobox", "aria-controls": "options", "aria-expanded": "true", maxlength: 200, input: () => filter(),
  });
  // The box keeps the focus, as an input method works only there.
  const list = html("div", {
    id: "options", role: "listbox", tabindex: -1, "aria-label": say("labels"), "aria-multiselectable": isTicked && "true",
    mousedown: (event) => event.preventDefault(),
  });

  /** A label that is itself a digit has that key, so that 3 never means the label 5. */
  function assignDigits() {
    const own = names.filter((x) => (state.task === "classify" ? /^\d$/ : /^[1-9]$/).test(x));
    const free = [..."123456789"].filter((x) => !own.includes(x));
    digits = new Map(names.map((name) => [name, own.includes(name) ? name : free.shift()]));
  }

  function filter() {
    const wanted = labelKey(input.value), parts = wanted.split(/[ _]/);
    const rank = (name) => (labelKey(name) === wanted ? 0 : labelKey(name).startsWith(wanted) ? 1 : 2);
    const found = names.filter((name) => parts.every((part) => labelKey(name).includes(part)));
    options = found.sort((a, b) => rank(a) - rank(b)).map((name) => ({ name }));
    if (wanted && !found.some((name) => rank(name) === 0)) options.push({ name: input.value.trim(), isNew: true });
    at = wanted ? 0 : found.indexOf(preferred);
    list.scrollTop = 0;
    draw();
  }

  function draw() {
    const descriptions = new Map(state.labels.map((x) => [x.name, x.description]));
    const row = ({ name, isNew }, i) => {
      const digit = !input.value && digits.get(name), score = scores.get(name), ticked = isTicked?.(name);
      return html("div", {
        id: `option-${i}`, role: "option", class: i === at && "current", "aria-selected": String(ticked ?? i === at),
        click: () => pick(name),
      },
        digit ? html("kbd", {}, digit) : html("span", { class: "no-key" }),
        isTicked && html("input", { type: "checkbox", checked: ticked, inert: true }),
        html("span", { class: "label-name" }, isNew ? say("add", name) : name),
        html("span", { class: "note description" }, descriptions.get(name)),
        score != null && [html("progress", { value: score, "aria-hidden": "true" }), html("span", { class: "note score" }, `${Math.round(100 * score)}%`)]);
    };
    refill(list, options.length ? options.map(row) : note(say("noLabels")));
    input.setAttribute("aria-activedescendant", at < 0 ? "" : `option-${at}`);
  }

  return {
    input, list,
    current: () => options[at]?.name,
    ofDigit: (digit) => names.find((name) => digits.get(name) === digit),

    /** The names in `first` lead, then the guessed ones, then the rest. */
    offer(first, guesses) {
      scores = new Map(guesses.map((x) => [x.label, x.score]));
      names = [...new Set([...first, ...scores.keys(), ...labelNames()])];
      assignDigits();
    },

    /** A new name goes last, so that the others keep their digits. */
    include(name) {
      if (!names.includes(name)) names.push(name);
      assignDigits();
    },

    /** Empty the box, and highlight `name` if there is one. */
    reset(name = null) {
      const scrolled = input.value ? 0 : list.scrollTop;
      [preferred, input.value] = [name, ""];
      filter();
      list.scrollTop = scrolled;
    },

    point(name) {
      at = options.findIndex((x) => x.name === name);
      draw();
    },

    move(step) {
      if (!options.length) return;
      at = at < 0 && step < 0 ? options.length - 1 : (at + step + options.length) % options.length;
      draw();
      list.children[at].scrollIntoView({ block: "nearest" });
    },
  };
}
