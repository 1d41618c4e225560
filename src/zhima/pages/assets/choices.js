// What the reader chooses is kept in the URL's fragment, so that Back, a reload and a shared link all show it.

const choices = new URLSearchParams(location.hash.slice(1));
addEventListener("hashchange", () => location.reload());

function remember(changes) {
  for (const [name, x] of Object.entries(changes)) choices.set(name, x);
  try {
    history.replaceState(null, "", `#${choices}`.replaceAll("%2C", ","));
  } catch {
    // A notebook's frame has no URL of its own, and the page works without one.
  }
}

/** Which of `count` things is chosen. The URL counts from 1, as the page does, and may say anything. */
function chosen(name, count, otherwise = 0) {
  const number = Number(choices.get(name));
  return Math.min(Number.isInteger(number) && number > 0 ? number - 1 : otherwise, count - 1);
}

const choose = (indices) => remember(Object.fromEntries(Object.entries(indices).map(([name, i]) => [name, i + 1])));

/** A labelled list. `offer` sets its options and returns the number of the chosen one; `show` follows a change. */
function chooser(name, show) {
  const key = name.toLowerCase();
  const change = () => {
    choose({ [key]: list.selectedIndex });
    show();
  };
  // Without `autocomplete`, the browser would restore the list by itself, and nothing else.
  const list = html("select", { "aria-label": name, autocomplete: "off", change });
  const control = html("label", {}, name, list);
  control.offer = (options, otherwise) => {
    if (options.join("\n") !== [...list.options].map((option) => option.textContent).join("\n")) {
      list.replaceChildren(...options.map((option) => html("option", {}, option)));
    }
    return (list.selectedIndex = chosen(key, options.length, otherwise));
  };
  return control;
}
