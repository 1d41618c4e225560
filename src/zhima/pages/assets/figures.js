// The card that a picture is shown in, where its values can be read and it can be saved.

const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** The line that words a spot of the picture in `view`, whether the pointer, a finger or the arrow keys find it. */
function readout(view) {
  const line = html("p", { class: "note readout", "aria-live": "polite" }), cursor = svg("rect", { class: "cursor", rx: 3 });
  const spots = () => view.firstChild?.spots;
  let at = [0, 0];

  const within = ([i, j]) => {
    const { lengths } = spots(), row = clamp(i, 0, lengths.length - 1);
    return [row, clamp(j, 0, lengths[row] - 1)];
  };
  const current = () => within(Object.assign(at, spots().chosen));
  const nearest = (event) => {
    const { lengths, pointable = lengths, area } = spots(), corner = view.firstChild.getBoundingClientRect();
    const past = (point, start, length) => Math.max(start - point, 0, point - start - length);
    let best, least = Infinity;
    pointable.forEach((length, i) => {
      for (let j = 0; j < length; j++) {
        const [x, y, width, height] = area(i, j);
        const distance = past(event.x - corner.x, x, width) ** 2 + past(event.y - corner.y, y, height) ** 2;
        if (distance < least) [best, least] = [[i, j], distance];
      }
    });
    return best;
  };
  // The line sticks to the foot of the window. Where that would hide the spot that it words, it moves above the spot.
  const uncover = () => {
    line.style.translate = "";
    if (!cursor.isConnected) return;
    const own = line.getBoundingClientRect(), spot = cursor.getBoundingClientRect();
    if (own.top < spot.bottom && spot.top < own.bottom) line.style.translate = `0 ${spot.top - own.bottom - 4}px`;
  };
  addEventListener("scroll", uncover);
  const tell = (spot) => {
    const [x, y, width, height] = spots().area(...spot);
    view.firstChild.append(filled(cursor, { x, y, width, height }));
    line.textContent = spots().words(...spot);
    uncover();
  };
  const go = (spot) => {
    at = spot;
    const declined = spots().pick?.(...spot) === false;
    tell(declined ? spot : current());
  };
  line.reset = () => {
    if (spots() && view === document.activeElement) return tell(current());
    cursor.remove();
    line.textContent = "";
  };
  filled(view, {
    focus: line.reset, blur: line.reset, pointerleave: line.reset,
    pointermove: (event) => spots() && tell(nearest(event)),
    click: (event) => spots() && go(nearest(event)),
    keydown: (event) => {
      if (!spots() || !ARROWS[event.key] || event.altKey || event.metaKey) return; // with those, ← is Back
      event.preventDefault();
      go(within(current().map((x, axis) => x + ARROWS[event.key][axis])));
      cursor.scrollIntoView({ block: "nearest", inline: "nearest" });
      uncover();
    },
  });
  return line;
}

/** A file has no style sheet and no card, so each element takes its colours along, under a title. */
function saveSvg(picture, title) {
  const copy = picture.cloneNode(true), copies = [copy, ...copy.querySelectorAll("*")];
  const kept = ["fill", "stroke", "stroke-width", "font-size", "font-weight", "font-style", "image-rendering"];
  [picture, ...picture.querySelectorAll("*")].forEach((element, i) => {
    const style = getComputedStyle(element);
    for (const property of kept) copies[i].setAttribute(property, style.getPropertyValue(property));
  });
  copy.querySelector(".cursor")?.remove();
  const { color, backgroundColor } = getComputedStyle(picture.closest("section")), shown = clipped(title, 1000, 14, 700);
  const { width, height } = picture.getBoundingClientRect();
  const file = drawing(Math.max(width, widthOf(shown, 14, 700)) + 24, height + 52, null,
    svg("title", {}, title),
    box(0, 0, "100%", "100%", { fill: backgroundColor }),
    label(12, 20, shown, { fill: color, "font-size": 14, "font-weight": 700 }),
    filled(copy, { x: 12, y: 40 }));
  file.setAttribute("font-family", typeface);
  const text = new XMLSerializer().serializeToString(file).replace(/[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]/g, " ");
  const href = URL.createObjectURL(new Blob([text], { type: "image/svg+xml" }));
  const name = [...title.toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu).join("-")].slice(0, 120).join("");
  html("a", { href, download: `${name}.svg` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * A card for one picture. `draw(room)` makes that, or a note in its place. `show` takes another, with the choices
 * that it is `of`, which a saved file is named after, and perhaps a `remark`.
 */
function figure(title, caption, draw, ...controls) {
  const { view, cue, check } = scroller({ tabindex: 0, role: "group" }), line = readout(view);
  const subject = html("p", { class: "subject" }), aside = html("p", { class: "remark" });
  let name = title, room;
  const save = html("button", { click: () => saveSvg(view.firstChild, name) }, "Save SVG");
  const card = html("section", { "aria-label": title },
    html("div", { class: "bar" }, html("h2", {}, title), save), note(caption), controls, subject, aside, cue, view, line);
  const paint = () => {
    if (!room) return; // it is not on the page yet, or is hidden
    const picture = draw(room), { spots } = picture;
    if (picture !== view.firstChild) view.replaceChildren(picture);
    save.hidden = picture.tagName !== "svg";
    if (!save.hidden) picture.setAttribute("aria-label", name);
    view.setAttribute("aria-label", spots ? "Use the arrow keys to read its values" : name);
    view.classList.toggle("picks", Boolean(spots?.pick));
    line.hidden = !spots;
    line.reset();
    check();
  };
  layouts.push(() => {
    room = Math.floor(view.getBoundingClientRect().width);
    paint();
  });
  card.show = (next, of, remark) => {
    [draw, name] = [next, `${title}: ${of}`];
    subject.textContent = clipped(of, 600);
    aside.textContent = remark || "";
    paint();
  };
  return card;
}
