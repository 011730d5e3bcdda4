// From the form and the conversation to a request.
import { byId, threshold } from "./dom.js";

const ROUTE_OPTIONS = {
  "tts/self-consistency": ["abstain_below", "stop_below", "stop_thinking_above", "claims"],
  "tts/early-stop": ["abstain_below", "stop_below", "stop_thinking_above", "claims"],
  "confidence/sca": ["abstain_below"],
};

// Whether both the model and the chosen mode take an option of `confidence`.
export function takes(model, option) {
  return Boolean(model?.confidence.options.includes(option)) && (ROUTE_OPTIONS[byId("route").value]?.includes(option) ?? true);
}

function parsed(id, name) {
  const text = byId(id).value.trim();
  try {
    return text ? JSON.parse(text) : undefined;
  } catch {
    throw new Error(`The ${name} must be JSON.`);
  }
}

// Where the model has called tools, the text is their result.
export function newMessages(turns, text) {
  const calls = turns.at(-1)?.calls ?? [];
  return calls.length ? calls.map(({ id }) => ({ role: "tool", tool_call_id: id, content: text })) : [{ role: "user", content: text }];
}

export function requestFor(model, turns, asked) {
  const route = byId("route").value, isVote = route !== "chat/completions";
  // Not every chat template takes `documents`, and all take a system prompt.
  const system = [byId("system").value, byId("documents").value].map((text) => text.trim()).filter(Boolean).join("\n\n");
  const tools = parsed("tools", "tools"), schema = parsed("schema", "schema"), action = byId("action").value;
  const number = (id, usual) => (byId(id).value === "" ? usual : byId(id).valueAsNumber);
  const body = {
    model: model?.id,
    messages: [...(system ? [{ role: "system", content: system }] : []), ...turns.flatMap((turn) => turn.messages), ...asked],
    tools,
    response_format: schema && { type: "json_schema", json_schema: { name: "answer", schema } },
    temperature: number("temperature", Number(isVote)),
    max_tokens: number("tokens", model?.confidence.options.includes("stop_thinking_above") ? 4096 : 512),
    max_samples: isVote ? byId("count").valueAsNumber : undefined,
    threshold: route === "tts/early-stop" ? threshold() : undefined,
    confidence: {
      ...(action && { [action]: threshold() }),
      ...(action === "stop_below" && { segments: "sentence" }),
      ...(takes(model, "claims") && !schema && { claims: true }),
      ...(takes(model, "fields") && (tools || schema) && { fields: true }),
    },
    stream: route !== "confidence/sca",
  };
  return { path: `v1/${route}`, body };
}
