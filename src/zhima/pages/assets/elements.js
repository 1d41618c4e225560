// What every page is built from. A string becomes a text node, and is never parsed as markup.

const data = JSON.parse(document.getElementById("data").textContent, (_, x) => {
  if (!Array.isArray(x?.shape)) return x;
  const text = atob(x.base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return { shape: x.shape, values: x.type === "uint8" ? bytes : new Float32Array(bytes.buffer) };
});
const main = document.querySelector("main");

/** The numbers of an array under some leading indices. */
function slice({ shape, values }, ...indices) {
  const size = shape.slice(indices.length).reduce((a, b) => a * b, 1);
  const start = indices.reduce((at, i, axis) => at * shape[axis] + i, 0) * size;
  return values.subarray(start, start + size);
}

const range = (n) => Array.from({ length: n }, (_, i) => i);
const largest = (xs) => xs.reduce((a, b) => Math.max(a, Math.abs(b)), 0);
const percent = (x) => `${(100 * x).toFixed(1)}%`;
const fixed = (x, digits = 2) =>
  (x === -Infinity ? "−∞" : x.toFixed(digits).replace(/^-(?=[0.]*$)/, "").replace("-", "−"));
const clipped = (text, most = 18) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);

function filled(element, attributes, children) {
  for (const [name, x] of Object.entries(attributes)) {
    if (typeof x === "function") element.addEventListener(name, x);
    else if (x != null && x !== false) element.setAttribute(name, x);
  }
  element.append(...children.flat(Infinity).filter((x) => x != null && x !== false));
  return element;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const note = (...text) => html("p", { class: "note" }, text);
const label = (x, y, text, more = {}) => svg("text", { x, y, "dominant-baseline": "central", ...more }, text);
const box = (x, y, width, height, more = {}, ...children) => svg("rect", { x, y, width, height, ...more }, children);
const drawing = (width, height, more, ...children) =>
  svg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", ...more }, children);

const ruler = document.createElement("canvas").getContext("2d");
function widthOf(text, size = 13) {
  ruler.font = `600 ${size}px ${getComputedStyle(main).fontFamily}`;
  return ruler.measureText(text).width;
}
const widest = (texts, most) => Math.ceil(largest(texts.map((text) => widthOf(clipped(text, most)))));

/** Blue above zero and orange below, as strong as |x|, which is at most 1. */
const shade = (x) => ({ fill: x < 0 ? "var(--orange)" : "var(--blue)", "fill-opacity": Math.abs(x).toFixed(3) });

/** A matrix from -1 to 1 as a picture, one pixel a cell, in a blue and an orange that show on both themes. */
function bitmap(rows, columns, strength, x, y, width, height, more = {}, ...children) {
  const canvas = html("canvas", { width: columns, height: rows }), image = new ImageData(columns, rows);
  const pixels = new Uint32Array(image.data.buffer);
  for (let i = 0; i < pixels.length; i++) {
    const own = strength(i);
    pixels[i] = (own < 0 ? 0x1c70e0 : 0xeb7d2f) | (Math.round(255 * Math.min(Math.abs(own), 1)) << 24);
  }
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
  // Squeezed, a large matrix would lose its thin lines unless it is smoothed.
  const style = (columns > width || rows > height) && "image-rendering: auto";
  return [
    box(x, y, width, height, { fill: "var(--well)" }),
    svg("image", { x, y, width, height, style, preserveAspectRatio: "none", href: canvas.toDataURL(), ...more }, children),
  ];
}

/** A matrix with its rows and columns named. `cell(i, j)` gives a strength from -1 to 1, and its wording. */
function heatMap(rows, columns, cell, { room = 400, chosen, pick } = {}) {
  const size = Math.min(40, room / Math.max(rows.length, columns.length));
  const every = Math.ceil(13 / size), left = widest(rows) + 10;
  const steep = size * every < 24; // slanted names would touch their neighbours
  const top = widest(columns) * (steep ? 1 : 0.87) + 18;
  const [width, height] = [columns.length * size, rows.length * size];
  const named = (names, draw) => names.map((name, i) => i % every === 0 && draw(clipped(name), (i + 0.5) * size));
  const hint = svg("title");
  const place = (event) => {
    const area = event.currentTarget.getBoundingClientRect();
    const along = (at, length, count) => Math.max(0, Math.min(count - 1, Math.floor((at / length) * count)));
    return [along(event.y - area.y, area.height, rows.length), along(event.x - area.x, area.width, columns.length)];
  };
  const cells =
    size > 12
      ? rows.map((_, i) =>
          columns.map((_, j) =>
            box(left + j * size + 0.5, top + i * size + 0.5, size - 1, size - 1, { rx: 2, ...shade(cell(i, j)[0]) })))
      : bitmap(rows.length, columns.length,
          (n) => cell(Math.floor(n / columns.length), n % columns.length)[0], left, top, width, height);
  const columnName = (name, x) =>
    widthOf(name) <= 14
      ? label(left + x, top - 12, name, { "text-anchor": "middle" })
      : label(0, 0, name, { transform: `translate(${left + x} ${top - 8}) rotate(${steep ? -90 : -60})` });
  return drawing(left + width + (steep ? 8 : top * 0.5), top + height + 4, { class: "fits" },
    box(left, top, width, height, { fill: "var(--well)", rx: 2 }),
    cells,
    named(rows, (name, y) => label(left - 8, top + y, name, { "text-anchor": "end" })),
    named(columns, columnName),
    chosen != null && box(left, top + chosen * size, width, size, { class: "chosen", rx: 2 }),
    box(left, top, width, height, {
      fill: "transparent",
      class: pick && "picks",
      click: pick && ((event) => pick(place(event)[0])),
      mousemove: (event) => {
        const [i, j] = place(event);
        hint.textContent = `${rows[i]} → ${columns[j]}: ${cell(i, j)[1]}`;
      },
    }, hint));
}

/** [name, share from 0 to 1] as bars. */
function bars(entries) {
  const most = 32, left = widest(entries.map(([name]) => name), most) + 10;
  return drawing(left + 310, 24 * entries.length, { class: "fits" }, entries.map(([name, share], i) => [
    label(left - 8, 24 * i + 12, clipped(name, most), { "text-anchor": "end" }),
    box(left, 24 * i + 5, 250, 14, { fill: "var(--well)", rx: 3 }),
    box(left, 24 * i + 5, 250 * share, 14, { fill: "var(--blue)", rx: 3 }),
    label(left + 308, 24 * i + 12, percent(share), { "text-anchor": "end" }),
  ]));
}

/** A file has no style sheet, so each element takes its colours along. */
function saveSvg(picture, name) {
  const copy = picture.cloneNode(true), copies = [copy, ...copy.querySelectorAll("*")];
  const kept = ["fill", "stroke", "stroke-width", "font-size", "font-weight", "image-rendering"];
  [picture, ...picture.querySelectorAll("*")].forEach((element, i) => {
    const style = getComputedStyle(element);
    for (const property of kept) copies[i].setAttribute(property, style.getPropertyValue(property));
  });
  copy.setAttribute("font-family", getComputedStyle(picture).fontFamily);
  copy.prepend(box(0, 0, "100%", "100%", { fill: getComputedStyle(picture.closest("section")).backgroundColor }));
  const text = new XMLSerializer().serializeToString(copy).replace(/[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]/g, " ");
  const href = URL.createObjectURL(new Blob([text], { type: "image/svg+xml" }));
  html("a", { href, download: `${name.toLowerCase().replace(/\W+/g, "-")}.svg` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A card for one picture. `show` puts a picture in it, or a note in its place. */
function figure(title, caption, picture, ...controls) {
  const stage = html("div", { class: "scroll" });
  const save = html("button", { click: () => saveSvg(stage.firstChild, title) }, "Save SVG");
  const card = html("section", { "aria-label": title },
    html("div", { class: "bar" }, html("h2", {}, title), save), note(caption), controls, stage);
  card.show = (next) => {
    const { scrollTop, scrollLeft } = stage, focused = stage.firstChild === document.activeElement;
    save.hidden = next.tagName !== "svg";
    if (!save.hidden) next.setAttribute("aria-label", title);
    stage.replaceChildren(next);
    if (focused) next.focus({ preventScroll: true });
    stage.scrollTo(scrollLeft, scrollTop);
  };
  /** Scroll sideways to a part of the picture, unless it is in view. */
  card.reveal = (selector) => {
    const part = stage.querySelector(selector).getBoundingClientRect(), view = stage.getBoundingClientRect();
    if (part.left >= view.left && part.right <= view.right) return;
    stage.scrollLeft += (part.left + part.right - view.left - view.right) / 2;
  };
  if (picture) card.show(picture);
  return card;
}

const columns = (...cards) => html("div", { class: "columns" }, cards);

/** A labelled list. `offer` sets its choices, and `pick` is told the number of the chosen one. */
function chooser(name, pick) {
  const list = html("select", { "aria-label": name, change: () => pick(list.selectedIndex) });
  const control = html("label", {}, name, list);
  control.offer = (choices, chosen) => {
    if (choices.join("\n") !== [...list.options].map((option) => option.textContent).join("\n")) {
      list.replaceChildren(...choices.map((choice) => html("option", {}, choice)));
    }
    list.selectedIndex = chosen;
    return control;
  };
  return control;
}

function heading(kind, ...below) {
  const root = document.documentElement;
  const flip = () => {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = dark ? "light" : "dark";
  };
  return html("header", {},
    html("div", { class: "bar" },
      html("div", {}, note(`zhima · ${kind}`), html("h1", {}, data.title)),
      html("button", { click: flip }, "Light / dark")),
    below);
}
