// Talking to the server.
import { byId } from "./dom.js";

const LOST = "The server cannot be reached. Check that it is running, and ask again.";

// `fetch` reports a lost connection as a TypeError, in the browser's own words.
const plainly = (error) => { throw error instanceof TypeError ? new Error(LOST) : error; };

async function call(path, body, signal) {
  const key = byId("key").value.trim();
  if (/[^\x20-\x7e]/.test(key)) throw new Error("The API key holds a character that no key has.");
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const sent = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(path, { ...sent, headers, signal }).catch(plainly);
  if (response.ok) return response;
  if (response.status === 401) byId("settings").open = true;
  const reply = await response.json().catch(() => null);
  throw new Error(reply?.error?.message ?? `The server answered ${response.status}.`);
}

export async function json(path, body, signal) {
  return (await call(path, body, signal)).json().catch(plainly);
}

export async function* events(path, body, signal) {
  const reader = (await call(path, body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let part; !(part = await reader.read().catch(plainly)).done;) {
    const found = (pending + part.value).split("\n\n");
    pending = found.pop();
    for (const data of found.map((event) => event.slice("data: ".length))) {
      if (data === "[DONE]") return;
      const event = JSON.parse(data);
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
  throw new Error(LOST);
}

export function asCurl({ path, body }) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  // The key stays out of the clipboard.
  const key = byId("key").value ? ['-H "Authorization: Bearer $CREDENCE_API_KEY"'] : [];
  const address = quoted(new URL(path, location.href).href);
  return [`curl -N ${address}`, "-H 'Content-Type: application/json'", ...key, `-d ${quoted(JSON.stringify(body))}`].join(" \\\n  ");
}
