// The samples of a vote, and the clusters of SCA.
import { badge, element } from "./dom.js";

const WHY = {
  threshold: "a sample scored above your threshold",
  confident: "the leading answer was settled",
  hopeless: "more samples were unlikely to help",
  max_samples: "that is the limit",
};

function cluster(isWinner, count, share, name, answers) {
  const bar = Object.assign(element("progress"), { value: share, ariaHidden: "true" });
  const title = `${isWinner ? "Chosen: " : ""}${count} ${count === 1 ? "sample" : "samples"}, ${Math.round(100 * share)}% of the ${name} `;
  return element("div", `cluster${isWinner ? " winner" : ""}`, element("b", "", title), bar, element("ul", "", ...answers));
}

const item = (answer, number) => element("li", "", element("span", "plain", answer ?? "(withheld)"), number);

export function voteView({ samples_used, samples_failed, stop_reason, clusters, samples }) {
  const total = clusters.reduce((sum, { weight }) => sum + weight, 0), left = samples_used - samples.length;
  const summary = [
    `${samples_used} ${samples_used === 1 ? "sample" : "samples"}`,
    stop_reason ? ` used. Sampling stopped because ${WHY[stop_reason]}.` : " so far.",
    left > 0 && ` ${left} gave no answer.`,
    samples_failed > 0 && ` ${samples_failed} more failed.`,
  ];
  const views = clusters.map(({ chosen, count, weight }, index) => {
    const own = samples.filter((sample) => sample.cluster === index);
    return cluster(chosen, count, weight / total || 0, "summed scores", own.map((s) => item(s.answer, badge(s, "This sample's own score"))));
  });
  return element("div", "vote", element("p", "note", ...summary), ...views);
}

export function scaView({ clusters }) {
  const note = element("p", "note", "Samples are grouped by their answer. A group's mass is how often the model says it.");
  return element("div", "vote", note, ...clusters.map(({ answer, count, mass }, i) => cluster(i === 0, count, mass, "mass", [item(answer)])));
}
