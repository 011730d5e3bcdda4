// Grades for a server with a store: thumbs on a reply, and a queue of answers drawn at random.
import { json } from "./api.js";
import { button, element, showError } from "./dom.js";

export function thumbs(answer) {
  const buttons = [["👍 Right", true], ["👎 Wrong", false]].map(([label, right]) => button(label, async (event) => {
    try {
      await json("v1/feedback", { ...answer, right });
      buttons.forEach((each) => { each.ariaPressed = String(each === event.target); });
    } catch (error) {
      showError(error);
    }
  }));
  return element("div", "row", ...buttons);
}

const said = ({ role, content }) => `${role}: ${typeof content === "string" ? content : JSON.stringify(content)}`;

export async function queueView() {
  const { data } = await json("v1/feedback/queue?limit=10");
  const note = data.length ? "These were drawn at random, so their grades can calibrate a new adapter." : "No answer is waiting for a grade.";
  return [element("p", "note", note), ...data.map(({ id, index, messages, documents, content, tool_calls }) => element("div", "queued",
    element("p", "note plain", [...(documents ?? []).map((each) => JSON.stringify(each)), ...messages.map(said)].join("\n")),
    element("p", "plain", content, ...tool_calls.map((call) => `\n${call.name} ${call.arguments}`)),
    thumbs({ id, index, random: true })))];
}
