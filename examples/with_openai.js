// The Node `openai` package.
import OpenAI from "openai";

const client = new OpenAI({
  baseURL: process.env.CREDENCE_URL ?? "http://127.0.0.1:8000/v1",
  apiKey: process.env.CREDENCE_API_KEY ?? "unused",
});
const model = (await client.models.list()).data[0].id;
const request = { model, messages: [{ role: "user", content: "What is the capital of France?" }], temperature: 0 };

const [choice] = (await client.chat.completions.create(request)).choices;
console.log("create:", choice.message.content, choice.confidence.score);

let text = "";
for await (const { choices: [part] } of await client.chat.completions.create({ ...request, stream: true })) {
  text += part.delta.content ?? "";
  if (part.finish_reason) console.log("stream:", text, part.confidence.score);
}
