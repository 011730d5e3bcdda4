// One turn on the page.
import { json } from "./api.js";
import { badge, element } from "./dom.js";
import { thumbs } from "./grading.js";
import { textView } from "./text.js";
import { verdictView } from "./verdict.js";
import { scaView, voteView } from "./votes.js";

const LAYOUT_PAUSE_MS = 400;
const NOTHING = { text: "", tree: [] };

function fieldRows({ fields, calibrated }, prefix) {
  const own = Object.entries(fields ?? {}).filter(([pointer]) => pointer.startsWith(`${prefix}/`));
  return own.length ? element("table", "", ...own.map(([pointer, score]) => element("tr", "",
    element("td", "", pointer.slice(prefix.length + 1)), element("td", "", badge({ score, calibrated }, "The chance that this field is right"))))) : null;
}

export class TurnView {
  #laidOut = NOTHING;
  #isLayingOut = false;
  #isDue = false;
  // It is kept, so that it stays open while it grows.
  #thoughts = element("details", "thoughts", element("summary", "", "Thoughts"), element("div"));
  #body = element("div");
  #verdict = Object.assign(element("div"), { role: "status" });

  constructor(turn) {
    this.turn = turn;
    const asked = element("p", "asked", turn.asked[0].content);
    this.node = element("article", "", asked, element("div", "reply", this.#thoughts, this.#body, this.#verdict));
  }

  // Many chunks can come within one frame.
  update() {
    this.#layOut();
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => { this.#isDue = false; this.#draw(); });
  }

  offerThumbs() {
    this.node.lastChild.append(thumbs({ id: this.turn.id }));
  }

  #draw() {
    const { text, reasoning, calls, parts, confidence, vote, sca, request } = this.turn;
    this.#thoughts.hidden = !reasoning;
    const checkpoints = parts.thoughts.map((each, i) => ({ ...each, start: parts.thoughts[i - 1]?.end ?? 0 }));
    this.#thoughts.lastChild.replaceChildren(textView(reasoning, NOTHING, checkpoints, false));
    this.#thoughts.firstChild.replaceChildren("Thoughts ", ...checkpoints.slice(-1).map((last) => badge(last, "The chance of a right answer, if they ended here")));
    // The verdict has the last segment's score.
    const isClaim = Boolean(request.body.confidence.claims), segments = confidence ? parts.segments.slice(0, -1) : parts.segments;
    this.#body.replaceChildren(...[
      request.body.response_format ? text && element("pre", "", text) : textView(text, this.#laidOut, isClaim ? parts.claims : segments, isClaim),
      ...calls.map(({ function: call }, index) => element("div", "call",
        element("b", "", `Calls ${call.name}`), element("pre", "", call.arguments), confidence && fieldRows(confidence, `/${index}`))),
      confidence && !calls.length && fieldRows(confidence, ""),
      vote && voteView(vote),
      sca && scaView(sca),
    ].filter(Boolean));
    const verdict = verdictView(this.turn);
    if (!verdict.isEqualNode(this.#verdict.firstChild)) this.#verdict.replaceChildren(verdict); // or a screen reader repeats it
  }

  // While the answer grows, only its whole lines are laid out. Without a layout it stays plain text.
  async #layOut() {
    const { text: all, isRunning } = this.turn;
    const text = isRunning ? all.slice(0, all.lastIndexOf("\n") + 1) : all;
    if (this.#isLayingOut || text === this.#laidOut.text) return;
    this.#isLayingOut = true;
    try {
      this.#laidOut = { text, tree: await json("playground/layout", { text }) };
    } catch {
      return;
    }
    this.#draw();
    await new Promise((resolve) => setTimeout(resolve, LAYOUT_PAUSE_MS));
    this.#isLayingOut = false;
    this.#layOut();
  }
}
