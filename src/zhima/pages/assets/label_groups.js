// Groups of similar texts, to name before any text has a label.

/** `done` is called when the user is ready for the texts. */
function groupsView(done) {
  const body = html("div", { class: "groups" }, note(say("waitForGroups"))), known = html("datalist", { id: "known-labels" });
  const savers = [];
  let groups = null, queue = Promise.resolve();

  async function start() {
    if ((await Promise.all(savers.map((save) => save()))).every(Boolean)) done();
  }
  const startButton = button(say("start"), start, { class: "primary" });
  const element = html("section", { "aria-label": say("groupsTab"), tabindex: -1 },
    html("h2", {}, say("nameGroups")), note(say("groupsHelp")), body, known, html("div", { class: "actions" }, startButton));
  whenChanged(labelNames, () => refill(known, labelNames().map((value) => html("option", { value }))));

  function groupRow({ group, size, keywords, typical, name }, i) {
    let saved = name ?? "";
    const status = html("p", { class: "note status", role: "status" });

    async function send() {
      const typed = input.value.trim();
      if (typed === saved) return true;
      try {
        ({ groups } = await ask("groups", { group, name: typed || null }));
      } catch (failure) {
        status.textContent = say("nameNotSaved");
        input.setAttribute("aria-invalid", true);
        raiseAlarm("nameNotSaved", failure);
        return false;
      }
      saved = typed;
      const isMerged = groups.some((x) => x.group !== group && x.name && x.name === groups[i].name);
      status.textContent = typed && say(isMerged ? "nameMerged" : "nameSaved");
      input.removeAttribute("aria-invalid");
      if (!body.querySelector("[aria-invalid]")) clearAlarm();
      return true;
    }
    const save = () => (queue = queue.then(send)); // in the order of typing
    savers.push(save);

    const input = textBox(say("groupName", group), {
      value: saved, list: known.id, maxlength: 200, change: save,
      keydown(event) {
        if (event.key !== "Enter" || event.repeat || isComposing(event)) return;
        event.preventDefault();
        save();
        (body.querySelectorAll("input")[i + 1] ?? startButton).focus();
      },
    });
    return html("div", { class: "group" },
      html("div", {},
        html("p", {}, html("strong", {}, keywords.slice(0, 6).join(" · ")), " ", html("span", { class: "note name" }, say("groupSize", size))),
        html("ul", {}, typical.slice(0, 3).map((text) => html("li", { dir: "auto" }, text)))),
      html("div", {}, input, status));
  }

  function draw() {
    savers.length = 0;
    refill(body, groups?.length ? groups.map(groupRow) : note(say("noGroups")));
  }

  return {
    element,
    focus: () => element.focus({ preventScroll: true }),
    found: () => groups,

    /** Asking is what makes the server look for them. */
    async load() {
      const reply = await ask("groups");
      if (groups) return;
      groups = reply.groups ?? (state.problem ? [] : null);
      if (groups) draw();
    },

    async renamed() {
      if (!groups?.length) return;
      ({ groups } = await ask("groups"));
      draw();
    },
  };
}
