// One text at a time: showing it, its keys, and saving, skipping and undoing.

// Nobody reads a text in less, so an answer that comes sooner is a doubled key or click.
const SEEN_AFTER_MS = 300;

/** `corrected` is called when the user is done with a text that came from the list. */
function textCard(corrected) {
  const { task } = state, history = [];
  let text = null, answer = null, isFromList = false;
  let begun = false, saving = false, seen = false, timer, offered;
  let usesKeys = !matchMedia("(pointer: coarse)").matches; // on a phone, focus would raise the keyboard

  const isReady = () => seen && !saving;
  const whenReady = (act) => (...values) => {
    if (!isReady()) return;
    begun = true;
    act(...values);
    focus();
  };
  const pick = whenReady((name) => answer.pick(name));
  const confirm = whenReady(() => answer.confirm());
  const answerNone = whenReady(() => submit([]));
  const unmark = whenReady(() => answer.marked.selection() && answer.marked.mark(null));
  const skip = whenReady(() => (text.label === null ? skipText() : moveOn()));

  const picker = labelPicker(pick, task === "multilabel" ? (name) => answer?.isTicked(name) ?? false : undefined);
  const keyed = (words, key, click, more) => button([say(words), html("kbd", { "aria-hidden": "true" }, key)], click, more);
  const unmarkButton = keyed("unmark", "Del", unmark), skipButton = keyed("skip", "Shift+Enter", skip);
  const undoButton = keyed("undo", /Mac/.test(navigator.platform) ? "⌘Z" : "Ctrl+Z", undo);
  const cancelButton = keyed("cancel", "Esc", skip), removeButton = button(say("removeLabel"), whenReady(() => submit(null)));
  const subject = html("div", { class: "subject-text", "aria-live": "polite" }), about = note(), summary = html("div", { class: "chips" });
  const status = html("p", { class: "note status", role: "status" });
  const forText = (...parts) => html("div", { class: "for-text" }, parts);
  const element = html("section", { class: "card", "aria-label": say("textsTab"), tabindex: -1, input: () => (begun = true) },
    subject,
    forText(about, picker.input, picker.list, summary),
    html("div", { class: "actions" },
      forText(
        task !== "classify" && [
          keyed("save", "Enter", confirm, { class: "primary" }),
          keyed(task === "tag" ? "noEntities" : "noneApplies", "0", answerNone),
        ],
        task === "tag" && unmarkButton, skipButton, removeButton, cancelButton),
      undoButton),
    status,
    forText(
      html("p", { class: "note keys" }, `${say(`${task}Keys`)} · ${say("digitKeys")}`),
      task === "tag" && html("p", { class: "note touch" }, say("tagTouch"))));

  const tell = (words) => (status.textContent = words);
  const showReadiness = () => element.setAttribute("aria-busy", !isReady());

  function focus() {
    if (usesKeys && !document.querySelector("dialog[open]")) (text ? picker.input : element).focus({ preventScroll: true });
  }

  function holdKeys() {
    seen = false;
    showReadiness();
    clearTimeout(timer);
    timer = setTimeout(() => {
      seen = true;
      showReadiness();
    }, SEEN_AFTER_MS);
  }

  function show(next, start = next?.label ?? next?.guess) {
    [text, answer, begun, offered] = [next, null, false, labelNames().join("\n")];
    element.classList.toggle("finished", !text);
    undoButton.disabled = !history.length;
    holdKeys();
    if (!text) return showEnd();
    answer = ANSWERS[task](text, start, { picker, submit, tell, summary, unmarkButton, begin });
    if (task !== "classify") picker.reset();
    picker.list.scrollTop = 0;
    refill(subject, answer.element, text.pair != null && html("p", { class: "shown pair", dir: "auto" }, text.pair));
    showLabel();
  }

  function begin() {
    begun = true;
    tell("");
    focus();
  }

  function showLabel() {
    const isNew = text.label === null;
    const guess = !hasGuess(text) ? "noGuess" : text.guess?.length === 0 ? "guessedNone" : "guessed";
    about.textContent = isNew ? say(guess) : say("correcting", described(text.label));
    [skipButton.hidden, cancelButton.hidden, removeButton.hidden] = [!isNew, isNew, isNew];
  }

  function showEnd() {
    const left = state.texts - state.labelled;
    const bringBack = () => change("failed", async () => show((await ask("skip", { id: null })).next));
    refill(subject, html("h2", {}, left ? say("onlySkipped", left) : say("allDone")), note(say("trainNow")),
      left > 0 && button(say("showSkipped"), bringBack, { class: "primary" }));
  }

  const hasGuess = (x) => x.guess !== null || x.scores.length > 0;
  const hasOtherLabels = () => offered !== labelNames().join("\n");

  /** One change at a time. If it fails, the text and the answer stay as they are. */
  async function change(headline, act) {
    if (saving) return;
    saving = true;
    showReadiness();
    try {
      await act();
      clearAlarm();
      if (subject.getBoundingClientRect().top < 0) element.scrollIntoView();
    } catch (failure) {
      tell("");
      const isStale = failure.kind === "conflict" && headline === "notSaved";
      const now = isStale && (await ask(`texts/${text.id}`).catch(() => null));
      if (now) {
        text.label = now.label;
        showLabel();
      }
      raiseAlarm(headline, failure, ...(now ? [say("replace")] : []));
      holdKeys(); // or a doubled key would overwrite what the user has not seen
    } finally {
      saving = false;
      showReadiness();
      focus();
    }
  }

  function submit(given) {
    change("notSaved", async () => {
      const { saved, next } = await ask("answer", { id: text.id, label: given, was: text.label });
      history.push({ id: text.id, before: text.label, after: saved.label });
      tell(given === null ? say("removed") : say("saved", described(saved.label)));
      goOn(next);
    });
  }

  function skipText() {
    change("failed", async () => {
      const { next } = await ask("skip", { id: text.id });
      history.push({ id: text.id, skipped: true });
      tell(say("skipped"));
      goOn(next);
    });
  }

  const moveOn = () => change("failed", async () => goOn((await ask("next")).next));

  function goOn(next) {
    const wasFromList = isFromList;
    isFromList = false;
    show(next);
    if (wasFromList) corrected();
  }

  function undo() {
    if (!history.length || !isReady()) return;
    change("notUndone", async () => {
      const { id, before, after, skipped } = history.at(-1);
      if (skipped) await ask("skip", { id, skipped: false });
      const again = skipped ? await ask(`texts/${id}`) : (await ask("answer", { id, label: before, was: after }).catch(forget)).saved;
      history.pop();
      isFromList = false;
      tell(say("undone"));
      show(again, again.label ?? after ?? again.guess); // the undone answer is there to be mended
      begun = true;
    });
  }

  /** A step that was overtaken in another tab would block all the earlier ones. */
  function forget(failure) {
    if (failure.kind === "conflict") history.pop();
    throw failure;
  }

  /** What a key does, if it is not for the search box. */
  function actionOf({ key, shiftKey, ctrlKey, metaKey, altKey }) {
    const isEmpty = !picker.input.value, marked = answer?.marked;
    if (ctrlKey || metaKey || altKey) return key.toLowerCase() === "z" && !altKey && !shiftKey && (isEmpty || !text) && undo;
    if (!text) return null;
    if (key === "ArrowDown" || key === "ArrowUp") return () => picker.move(key === "ArrowDown" ? 1 : -1);
    if (key === "Enter") {
      if (shiftKey && isEmpty && !marked?.selection()) return skip;
      return picker.current() === undefined ? confirm : () => pick(picker.current());
    }
    if (key === "Escape") return !isEmpty ? () => picker.reset() : marked?.selection() ? marked.deselect : text.label !== null && skip;
    if (!isEmpty) return null;
    if (key === "0" && task !== "classify") return answerNone;
    if (/^\d$/.test(key) && picker.ofDigit(key) !== undefined) return () => pick(picker.ofDigit(key));
    if (marked && (key === "ArrowLeft" || key === "ArrowRight")) return () => marked.step(key === "ArrowRight" ? 1 : -1, shiftKey);
    return marked && (key === "Delete" || key === "Backspace") && unmark;
  }

  addEventListener("keydown", (event) => {
    const { target, key } = event, isButton = target.matches("button");
    if (element.hidden || isComposing(event) || !(target === document.body || element.contains(target))) return;
    if (isButton && (key === "Enter" || key === " ")) return;
    usesKeys ||= target !== picker.input;
    const act = actionOf(event);
    if (!act) {
      if (key.length === 1 && !event.ctrlKey && !event.metaKey) focus();
      if (event.repeat && /^\d$/.test(key)) event.preventDefault();
      return;
    }
    event.preventDefault();
    if (key.startsWith("Arrow")) begun = true;
    else if (event.repeat) return;
    act();
  });

  return {
    element, show,

    /** Groups may have been named while the card was hidden. */
    focus() {
      if (text?.label === null && hasOtherLabels()) {
        if (begun && task !== "classify") { // the ticks and marks so far must stay
          labelNames().forEach(picker.include);
          picker.reset();
        } else show({ ...text, guess: null, scores: [] });
      }
      focus();
    },

    isUntouched: () => !begun && !saving && !history.length,

    correct: (id) => change("failed", async () => {
      const listed = await ask(`texts/${id}`);
      isFromList = true;
      tell("");
      show(listed);
    }),

    /** The steps to undo have the label's old name, and so may the text's guesses. */
    renamed: () => change("failed", async () => {
      history.length = 0;
      tell("");
      show(text && (await ask(`texts/${text.id}`)));
    }),

    /** Bring guesses to a text that has none, unless the user has begun to answer. */
    async refresh() {
      const asked = text, isIdle = () => text === asked && !saving && !element.hidden && !(text && begun);
      if (!isIdle() || (text && (hasGuess(text) || text.label !== null))) return;
      if (!text) {
        const { next } = await ask("next");
        if (next && isIdle()) show(next);
        return;
      }
      // Guesses come only once, so they wait until the model has learned all that there is.
      const fresh = state.learned < state.version ? text : await ask(`texts/${text.id}`);
      if (isIdle() && fresh.label === null && (hasGuess(fresh) || hasOtherLabels())) show(fresh);
    },
  };
}
