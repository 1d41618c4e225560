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
const sum = (xs) => xs.reduce((a, b) => a + b, 0);
const largest = (xs) => xs.reduce((a, b) => Math.max(a, Math.abs(b)), 0);
const clamp = (x, low, high) => Math.max(low, Math.min(x, high));
const percent = (x) => `${(100 * x).toFixed(1)}%`;
const fixed = (x, digits = 2) =>
  (x === -Infinity ? "−∞" : x.toFixed(digits).replace(/^-(?=[0.]*$)/, "").replace("-", "−"));

const ruler = document.createElement("canvas").getContext("2d");
const typeface = getComputedStyle(main).fontFamily || "system-ui"; // a hidden frame may have no styles yet
function widthOf(text, size = 13, weight = 400) {
  ruler.font = `${weight} ${size}px ${typeface}`;
  return ruler.measureText(text).width;
}
const widest = (texts, ...font) => Math.ceil(largest(texts.map((text) => widthOf(text, ...font))));

/** As much of a text as fits a width. */
function clipped(text, width, ...font) {
  if (widthOf(text, ...font) <= width) return text;
  const kept = [...text].slice(0, width / 2);
  while (kept.length > 1 && widthOf(`${kept.join("")}…`, ...font) > width) kept.pop();
  return `${kept.join("")}…`;
}

function filled(element, attributes, children = []) {
  for (const [name, x] of Object.entries(attributes)) {
    if (typeof x === "function") element.addEventListener(name, x);
    else if (x != null && x !== false) element.setAttribute(name, x);
  }
  element.append(...children.flat(Infinity).filter((x) => x != null && x !== false));
  return element;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const note = (...text) => html("p", { class: "note" }, text);
const columns = (...cards) => html("div", { class: "columns" }, cards);

/** Nothing is scaled to fit, which would shrink its text. Each of these lays a part out for the width that it has. */
const layouts = [];

function mount(...parts) {
  filled(main, {}, parts);
  let width;
  const layOut = () => {
    if (width === main.clientWidth) return;
    width = main.clientWidth;
    for (const layout of layouts) layout();
    main.style.setProperty("--sticky-height", `${main.querySelector(".sticky")?.offsetHeight ?? 0}px`);
  };
  layOut();
  // A notebook's frame may get its first width with no resize event. What is watched is empty, so drawing cannot change it.
  new ResizeObserver(layOut).observe(document.body.appendChild(html("div")));
}

/** A box that scrolls, and the line that says so: many browsers hide their scroll bars. */
function scroller(attributes, ...children) {
  const view = html("div", attributes, children), cue = html("p", { class: "note cue" });
  view.classList.add("scroll");
  const check = () => {
    cue.textContent =
      view.scrollWidth > view.clientWidth ? "Scroll sideways for more →"
      : view.scrollHeight > view.clientHeight + 1 ? "Scroll for more ↓"
      : "";
  };
  return { view, cue, check };
}

/** Text that may be long, such as an input or a file of settings. */
function passage(kind, content) {
  const { view, cue, check } = scroller({ class: kind, tabindex: 0 }, content);
  layouts.push(check);
  return [view, cue];
}

function heading(kind, ...below) {
  const root = document.documentElement;
  root.dataset.theme = choices.get("theme") ?? "";
  const flip = () => {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = dark ? "light" : "dark";
    remember({ theme: root.dataset.theme });
  };
  return html("header", {},
    html("div", { class: "bar" }, note(`zhima · ${kind}`), html("button", { click: flip }, "Light / dark")),
    html("h1", {}, data.title), below);
}
