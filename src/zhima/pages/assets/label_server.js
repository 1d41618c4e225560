// Asking the server, and saying so when that fails.

const token = new URLSearchParams(location.search).get("token");
const ANSWER_WITHIN_MS = 20_000;

/** The server's latest account of the labels, and the functions to call with each new one. */
let state = null;
const watchers = [];

/** Get a route, or post `body` to it. What is thrown has the server's `kind`, or else "unreachable". */
async function ask(route, body) {
  let response, reply;
  try {
    response = await fetch(`/api/${route}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(ANSWER_WITHIN_MS),
    });
    reply = await response.json();
  } catch {
    throw response?.ok === false ? { error: `HTTP ${response.status}` } : { kind: "unreachable" };
  }
  if (!response.ok) throw reply;
  const news = route === "state" ? reply : reply.state;
  if (news && !(news.version < state?.version)) { // replies can overtake one another
    state = news;
    for (const watch of watchers) watch();
  }
  return reply;
}

function reasonOf({ kind, error }) {
  if (kind === "disk") return `${say(kind)} ${error}`;
  return ["conflict", "unreachable", "token"].includes(kind) ? say(kind) : error;
}

const alarm = html("p", { class: "alarm", role: "alert" });
const clearAlarm = () => alarm.replaceChildren();

function raiseAlarm(headline, failure, ...more) {
  if (failure instanceof Error) throw failure; // a fault of the page, and no answer of the server's
  alarm.replaceChildren(html("strong", {}, say(headline)), " ", [reasonOf(failure), ...more].join(" "));
}

/** Equal for the names that the server takes for one label. */
const labelKey = (name) =>
  name.replace(/[\u200b\ufeff]/g, "").normalize("NFKC").toUpperCase().toLowerCase()
    .trim().replace(/\s+/g, " ").replace(/^(-?\d+)\.0+$/, "$1");

const labelNames = () => state.labels.map((x) => x.name);

/** A label of any task, as one line. */
function described(answer) {
  if (!Array.isArray(answer)) return answer;
  if (!answer.length) return say(state.task === "tag" ? "noEntities" : "noneApplies");
  return answer.map((x) => (state.task === "tag" ? `${x.text} (${x.label})` : x)).join(inChinese ? "、" : ", ");
}

/** Safari ends the composition before it reports the Enter that ended it, but gives that key the code 229. */
const isComposing = (event) => event.isComposing || event.keyCode === 229;

const button = (words, click, more = {}) => html("button", { type: "button", click, ...more }, words);
const textBox = (name, more = {}) =>
  html("input", { "aria-label": name, placeholder: name, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...more });
const refill = (element, ...children) => element.replaceChildren(...html("div", {}, children).childNodes);

/** Draw a part only when what it shows has changed, so that it keeps its focus and its selection. */
function whenChanged(read, draw) {
  let drawn;
  const check = () => {
    const now = JSON.stringify(read());
    if (now !== drawn) draw();
    drawn = now;
  };
  watchers.push(check);
  check();
}
