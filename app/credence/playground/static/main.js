// The conversation, and what the controls do to it.
import { asCurl, events, json } from "./api.js";
import { button, byId, showError, threshold } from "./dom.js";
import { BLANK, EXAMPLES } from "./examples.js";
import { queueView } from "./grading.js";
import { newMessages, requestFor, takes } from "./request.js";
import { Turn } from "./turn.js";
import { TurnView } from "./view.js";

let models = [], views = [], running = null;

const model = () => models.find(({ id }) => id === byId("model").value);
const turns = () => views.map(({ turn }) => turn);

function nextRequest() {
  const text = byId("question").value;
  return !text && views.length ? views.at(-1).turn.request : requestFor(model(), turns(), newMessages(turns(), text));
}

function refresh() {
  byId("limit").value = threshold().toFixed(2);
  for (const option of byId("action").options) option.disabled = Boolean(option.value) && !takes(model(), option.value);
  if (byId("action").selectedOptions[0].disabled) byId("action").value = "";
  byId("review").hidden = !model()?.confidence.feedback;
  byId("prompt").textContent = turns().at(-1)?.calls.length ? "The tool's result" : "Question";
  byId("ask").ariaDisabled = String(Boolean(running)); // a disabled button would lose the focus
  byId("stop").disabled = !running;
  try {
    byId("curl").textContent = asCurl(nextRequest());
  } catch (error) {
    byId("curl").textContent = error.message;
  }
}

async function receive(view, signal) {
  const { turn } = view, { path, body } = turn.request;
  if (!body.stream) return turn.feedSca(await json(path, body, signal));
  for await (const chunk of events(path, body, signal)) {
    turn.feed(chunk);
    view.update();
  }
  if (model()?.confidence.feedback && !turn.confidence.abstained) view.offerThumbs();
}

async function ask() {
  const text = byId("question").value;
  if (running || !text.trim()) return;
  const asked = newMessages(turns(), text);
  const view = new TurnView(new Turn(asked, requestFor(model(), turns(), asked), model()?.confidence));
  const own = (running = new AbortController());
  views.push(view);
  byId("chat").append(view.node);
  byId("question").value = "";
  showError(null);
  refresh();
  view.update();
  try {
    await receive(view, own.signal);
  } catch (error) {
    Object.assign(view.turn, { isInterrupted: true, calls: [] });
    if (!own.signal.aborted) {
      showError(error);
      if (!view.turn.text) forget(view, text);
    }
  }
  view.turn.isRunning = false;
  if (running === own) running = null;
  view.update();
  refresh();
}

// A question that got no answer goes back into the box.
function forget(view, text) {
  views = views.filter((each) => each !== view);
  view.node.remove();
  byId("question").value ||= text;
}

function clear() {
  running?.abort();
  [running, views] = [null, []];
  byId("chat").replaceChildren();
  showError(null);
  refresh();
}

async function listModels() {
  ({ data: models } = await json("v1/models"));
  const chosen = byId("model").value;
  byId("model").replaceChildren(...models.map(({ id }) => new Option(id, id, false, id === chosen)));
  showError(null);
  refresh();
}

byId("examples").append(...Object.entries(EXAMPLES).map(([name, fields]) => button(name, (event) => {
  if (event.detail > 1) return; // the second click of a double click
  for (const [id, value] of Object.entries({ ...BLANK, ...fields })) byId(id).value = value;
  byId("context").open = Boolean(fields.documents || fields.tools);
  clear();
  byId("form").requestSubmit();
})));
byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  ask().catch(showError);
});
byId("question").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("form").requestSubmit();
});
byId("form").addEventListener("invalid", () => { byId("settings").open = true; }, true);
byId("form").addEventListener("input", refresh);
byId("threshold").addEventListener("input", () => views.forEach((view) => view.update()));
byId("key").addEventListener("change", () => listModels().catch(showError));
byId("stop").addEventListener("click", () => running?.abort());
byId("clear").addEventListener("click", clear);
byId("copy").addEventListener("click", () => {
  // It is shown too, since a page that is not on HTTPS or localhost has no clipboard.
  byId("curl").hidden = false;
  navigator.clipboard?.writeText(byId("curl").textContent).catch(() => {});
});
byId("review").addEventListener("click", () => queueView().then((nodes) => {
  byId("queue").replaceChildren(...nodes);
  byId("queue").hidden = false;
  byId("queue").scrollIntoView();
}, showError));
refresh();
listModels().catch(showError);
