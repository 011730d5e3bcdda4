// An answer's text, as the server laid it out, with each score in its place. Offsets count code points.
import { badge, element } from "./dom.js";

const MATHML = "http://www.w3.org/1998/Math/MathML";

// `laidOut` is the tree of the text's beginning. The rest is shown plain until its own tree has come.
export function textView(text, laidOut, spans, isClaim) {
  const meaning = isClaim ? "The chance that this sentence holds no false claim" : "The chance of a right answer, given the text up to here";
  const lastNodes = new Map();
  const spanAt = (offset) => spans.find(({ start, end }) => start <= offset && offset < end);

  function marked(node, span) {
    if (!span) return node;
    const shaded = element("span", isClaim ? `claim${span.calibrated ? "" : " unbacked"}` : "", node);
    shaded.style.setProperty("--score", `${100 * span.score}%`);
    lastNodes.set(span, shaded);
    return shaded;
  }

  function pieces(own, start) {
    const characters = Array.from(own), end = start + characters.length;
    const inner = spans.flatMap((span) => [span.start, span.end]).filter((offset) => start < offset && offset < end);
    const cuts = [...new Set([start, ...inner, end])];
    return cuts.slice(1).map((to, i) => marked(characters.slice(cuts[i] - start, to - start).join(""), spanAt(cuts[i])));
  }

  function formula([tag, attributes, children]) {
    if (!children) return tag;
    const node = document.createElementNS(MATHML, tag);
    if (attributes.display) node.setAttribute("display", attributes.display);
    node.append(...children.map(formula));
    return node;
  }

  function built(node) {
    const [tag, attributes, children] = node;
    if (!children) return pieces(...node);
    if (tag === "math") return [marked(formula(node), spanAt(attributes.offset))];
    const made = element(tag, "", ...children.flatMap(built));
    if (attributes.start) made.start = attributes.start;
    return [made];
  }

  const rest = text.slice(laidOut.text.length);
  const view = element("div", "text", ...laidOut.tree.flatMap(built), rest && element("span", "plain", ...pieces(rest, Array.from(laidOut.text).length)));
  for (const [span, node] of lastNodes) node.after(badge(span, meaning));
  return view;
}
