export const byId = (id) => document.getElementById(id);

// Text goes into the page only through `append`, which never parses it.
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

export function button(label, action) {
  return Object.assign(element("button", "", label), { type: "button", onclick: action });
}

export function showError(error) {
  Object.assign(byId("error"), { textContent: error?.message ?? "", hidden: !error });
}

export const threshold = () => byId("threshold").valueAsNumber;

export function kindOf({ score, calibrated }) {
  return !calibrated || score === null ? "unbacked" : score >= threshold() ? "sure" : "doubt";
}

export function badge(scored, meaning) {
  const kind = kindOf(scored), mark = { sure: "▲", doubt: "▼", unbacked: "?" }[kind];
  const node = element("span", `number ${kind}`, `${mark} ${scored.score?.toFixed(2) ?? "none"}`);
  node.title = kind === "unbacked" ? "Not calibrated" : meaning;
  return node;
}
