// A text whose words can be selected and marked as entities. Offsets count code points, as the server's do.

const TONES = ["blue", "green", "purple", "orange", "pink"];

/** The places of the words, cut where an entity ends inside one, and joined where they share one emoji. */
function selectablePlaces(text, words, entities) {
  const between = new Set([0]), cuts = entities.flatMap((x) => [x.start, x.end]).sort((a, b) => a - b), places = [];
  let offset = 0;
  for (const { segment } of Intl.Segmenter ? new Intl.Segmenter().segment(text) : [...text].map((x) => ({ segment: x }))) {
    between.add((offset += [...segment].length));
  }
  for (const [start, end] of words) {
    const edges = [start, ...new Set(cuts.filter((x) => start < x && x < end)), end];
    edges.slice(1).forEach((to, i) => {
      const from = edges[i], last = places.at(-1);
      if (last && !between.has(last.end) && !cuts.includes(from)) last.end = to;
      else places.push({ start: from, end: to });
    });
  }
  return places;
}

/** `changed` follows each change of the selection. */
function markedText({ text, words }, given, changed) {
  const characters = [...text], places = selectablePlaces(text, words, given);
  const part = (start, end) => characters.slice(start, end).join("");
  const overlap = (a, b) => a.start < b.end && b.start < a.end;
  let entities = [...given];
  // The selection runs between two words, either way. `head` stays when it is cleared, for the keys to go on from.
  let anchor = null, head = -1, dragging = false, awaitsSecondTap = false;

  const selection = () =>
    anchor === null ? null : { start: places[Math.min(anchor, head)].start, end: places[Math.max(anchor, head)].end };
  const selectedEntities = () => (anchor === null ? [] : entities.filter((x) => overlap(x, selection())));

  function select(from, to) {
    [anchor, head, awaitsSecondTap] = [from, to, false];
    element.querySelectorAll("[data-word]").forEach((word) => {
      word.classList.toggle("selected", anchor !== null && overlap(places[word.dataset.word], selection()));
    });
    changed();
  }

  /** Select a word, or the whole of its entity. */
  function selectAt(i) {
    const whole = entities.find((x) => overlap(x, places[i])) ?? places[i];
    select(places.findIndex((x) => overlap(x, whole)), places.findLastIndex((x) => overlap(x, whole)));
  }

  // A touch sends all its events to the element where it began, so the word is found by position.
  const wordAt = (event) => Number(document.elementFromPoint(event.clientX, event.clientY)?.closest("[data-word]")?.dataset.word);
  let pressed = NaN;
  const element = html("p", {
    class: "shown marking", dir: "auto",
    mousedown: (event) => event.preventDefault(),
    pointerdown(event) {
      [pressed, dragging] = [event.button ? NaN : wordAt(event), false];
      if (pressed >= 0) element.setPointerCapture(event.pointerId);
    },
    pointermove(event) {
      const i = pressed >= 0 ? wordAt(event) : NaN;
      if (i >= 0 && (dragging ||= i !== pressed)) select(pressed, i);
    },
    // Otherwise the browser takes a quick drag for a fling, and swallows the next tap to stop it.
    touchmove: (event) => dragging && event.cancelable && event.preventDefault(),
    pointercancel: () => (pressed = NaN),
    pointerup(event) {
      const i = pressed, isTouch = event.pointerType !== "mouse";
      pressed = NaN;
      if (dragging || event.button) return;
      if (!(i >= 0) || (isTouch && anchor !== null && overlap(places[i], selection()))) return select(null, head);
      if (anchor !== null && (event.shiftKey || awaitsSecondTap)) return select(anchor, i);
      selectAt(i);
      awaitsSecondTap = isTouch && !selectedEntities().length;
    },
  });

  function draw() {
    const names = [...new Set([...labelNames(), ...entities.map((x) => x.label)])];
    let done = 0, mark = null, open = null;
    element.replaceChildren();
    places.forEach((place, i) => {
      const entity = entities.find((x) => overlap(x, place));
      (entity && entity === open ? mark : element).append(part(done, place.start));
      if (entity && entity !== open) {
        mark = element.appendChild(html("mark", { style: `--tone: var(--${TONES[names.indexOf(entity.label) % TONES.length]})` }));
      }
      (entity ? mark : element).append(html("span", { "data-word": i }, part(place.start, place.end)));
      if (entity && !(places[i + 1] && overlap(entity, places[i + 1]))) mark.append(html("small", { "data-word": i }, entity.label));
      [done, open] = [place.end, entity];
    });
    element.append(part(done));
  }
  draw();

  return {
    element, selection, selectedEntities,
    entities: () => entities,
    deselect: () => select(null, head),

    step(by, extend) {
      if (!places.length) return;
      const within = (i) => clamp(i, 0, places.length - 1);
      if (extend && anchor !== null) select(anchor, within(head + by));
      else if (anchor !== null) selectAt(within((by > 0 ? Math.max(anchor, head) : Math.min(anchor, head)) + by));
      else selectAt(head < 0 && by < 0 ? places.length - 1 : within(by > 0 ? head + 1 : head));
      element.querySelector(`[data-word="${head}"]`).scrollIntoView({ block: "nearest" });
    },

    /** Mark the selection, in place of the entities that it touches. With no name, only remove those. */
    mark(name) {
      const span = selection();
      entities = entities.filter((x) => !overlap(x, span));
      if (name) entities.push({ ...span, label: name, text: part(span.start, span.end) });
      entities.sort((a, b) => a.start - b.start);
      draw();
      select(null, Math.max(anchor, head));
    },
  };
}
