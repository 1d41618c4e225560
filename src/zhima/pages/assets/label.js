// The page of `zhima label`: three views of which one is shown, and the side panel.

const POLL_MS = 500;

function labellingPage(first) {
  const card = textCard(() => open("listTab"));
  const groups = state.task === "tag" ? null : groupsView(() => open("textsTab"));
  const list = labelledList((id) => card.correct(id).then(() => open("textsTab")));
  const views = { textsTab: card, ...(groups && { groupsTab: groups }), listTab: list };
  const tabs = Object.keys(views).map((name) => button(say(name), () => openByChoice(name), { "data-view": name }));
  const notice = html("div", { class: "notice" }), offline = html("p", { class: "alarm offline", role: "status" });
  let current, hasChosenView = false, awaitsGroups = Boolean(groups) && !state.labels.length && !state.labelled;

  function open(name) {
    if (current && current !== name) notice.replaceChildren();
    current = name;
    for (const [own, view] of Object.entries(views)) view.element.hidden = own !== name;
    for (const tab of tabs) tab.setAttribute("aria-current", tab.dataset.view === name);
    views[name].focus();
  }

  function openByChoice(name) {
    hasChosenView = true;
    open(name);
  }

  async function renamed() {
    await card.renamed();
    await groups?.renamed().catch((failure) => raiseAlarm("failed", failure));
    views[current].focus();
  }

  async function lookForGroups() {
    await groups.load();
    if (!awaitsGroups || !groups.found()) return;
    awaitsGroups = false;
    const isWorthOpening = groups.found().length > 0 && current === "textsTab";
    if (isWorthOpening && !hasChosenView && card.isUntouched()) open("groupsTab");
    else refill(notice, isWorthOpening && note(say("groupsReady")));
  }

  async function poll() {
    try {
      if (!document.hidden) {
        await (groups && !groups.found() && (awaitsGroups || current === "groupsTab") ? lookForGroups() : ask("state"));
        await card.refresh();
        offline.textContent = "";
      }
    } catch (failure) {
      if (failure instanceof Error) throw failure;
      if (offline.textContent !== reasonOf(failure)) offline.textContent = reasonOf(failure);
    } finally {
      setTimeout(poll, POLL_MS);
    }
  }

  // A held Enter would go on to press whatever gets the focus next.
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault(), true);

  const header = heading("label");
  header.querySelector("button").textContent = say("theme");
  if (awaitsGroups) refill(notice, note(say("finding")), readingProgress());
  card.show(first);
  mount(header, html("div", { class: "desk" },
    html("div", { class: "work" }, html("nav", {}, tabs), html("div", { class: "alarms" }, alarm, offline),
      Object.values(views).map((view) => view.element), notice),
    sidePanel(renamed)));
  open("textsTab");
  poll();
}

ask("next").then(({ next }) => labellingPage(next), (failure) => {
  mount(alarm);
  raiseAlarm("failed", failure);
});
