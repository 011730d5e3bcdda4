// What became of an answer, in plain words.
import { badge, element, kindOf, threshold } from "./dom.js";

const box = (kind, ...children) => element("p", `verdict ${kind}`, ...children);

function withheld({ confidence, request, defaults }) {
  if (!confidence.calibrated) return `Withheld, since its score is not calibrated. ${confidence.detail}`;
  const own = request.body.confidence.abstain_below;
  if (own > confidence.score) return `Withheld: its score is under your threshold of ${own}.`;
  if (defaults.abstain_below > confidence.score) return `Withheld: its score is under the server's threshold of ${defaults.abstain_below}.`;
  return `Withheld, so that the server keeps its share of wrong answers under ${defaults.max_error}.`;
}

function meaning(turn) {
  const { score, calibrated, detail, abstained, stopped, basis } = turn.confidence;
  if (abstained) return withheld(turn);
  if (stopped) return `Cut here, since the score fell under your threshold of ${turn.request.body.confidence.stop_below}.`;
  if (!calibrated) return `Not calibrated. ${detail}`;
  const right = basis === "claims" ? "have no wrong sentence" : "are right";
  return `About ${Math.round(100 * score)} in 100 answers like this ${right}. It ${score >= threshold() ? "passes" : "is under"} your threshold.`;
}

export function verdictView(turn) {
  const { confidence } = turn;
  if (turn.isInterrupted) return box("unbacked", "The answer was stopped before its end, so it has no score as a whole.");
  if (!confidence) return element("p", "note", turn.text ? "Answering…" : turn.reasoning ? "Thinking…" : "Waiting for the model…");
  const notes = [
    confidence.escalated && ` The first answer was too doubtful, so this one is by ${turn.model}.`,
    confidence.stopped_thinking && " The thoughts were ended early.",
  ];
  const isHeld = confidence.abstained || confidence.stopped;
  const number = badge(confidence, "The score of the whole answer");
  if (isHeld && number.classList.replace("sure", "doubt")) number.textContent = number.textContent.replace("▲", "▼");
  return box(isHeld ? "doubt" : kindOf(confidence), number, " ", meaning(turn), ...notes);
}
