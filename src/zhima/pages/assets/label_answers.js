// How each task is answered. Each function is given a text, the answer to start from, and the `card` that shows it.
// It returns the text's `element`, and what to do to `pick` a label and to `confirm` the answer.

const plainText = (text) => html("p", { class: "shown", dir: "auto" }, text);

function classifyAnswer(text, start, { picker, submit, tell }) {
  picker.offer(start == null ? [] : [start], text.scores);
  picker.reset(start);
  return {
    element: plainText(text.text),
    pick(name) {
      picker.point(name); // so that Enter tries the same answer again, if it is not saved
      submit(name);
    },
    confirm: () => tell(say("classifyFirst")),
  };
}

function multilabelAnswer(text, start, { picker, submit, tell, summary }) {
  const ticked = new Set(start);
  const draw = () => refill(summary, [...ticked].map((name) => html("span", { class: "chip" }, name)));
  picker.offer(ticked, text.scores);
  draw();
  return {
    element: plainText(text.text),
    isTicked: (name) => ticked.has(name),
    pick(name) {
      if (!ticked.delete(name)) ticked.add(name);
      picker.include(name);
      picker.reset();
      draw();
    },
    confirm: () => (ticked.size || start ? submit([...ticked]) : tell(say("multilabelFirst"))),
  };
}

function tagAnswer(text, start, { picker, submit, tell, begin, unmarkButton }) {
  const marked = markedText(text, start ?? [], () => {
    begin();
    unmarkButton.disabled = !marked.selectedEntities().length;
    picker.reset(marked.selectedEntities()[0]?.label);
  });
  picker.offer([], []);
  unmarkButton.disabled = true;
  return {
    element: marked.element,
    marked,
    pick(name) {
      if (!marked.selection()) return tell(say("selectFirst"));
      picker.include(name);
      marked.mark(name);
    },
    confirm() {
      if (marked.selection() && !marked.selectedEntities().length) tell(say("finishFirst"));
      else if (marked.entities().length || start) submit(marked.entities());
      else tell(say("tagFirst"));
    },
  };
}

const ANSWERS = { classify: classifyAnswer, multilabel: multilabelAnswer, tag: tagAnswer };
