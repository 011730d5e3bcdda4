// Vercel's AI SDK, whose OpenAI provider calls the Responses API.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const credence = createOpenAI({
  baseURL: process.env.CREDENCE_URL ?? "http://127.0.0.1:8000/v1",
  apiKey: process.env.CREDENCE_API_KEY ?? "unused",
});
const model = credence(process.env.CREDENCE_MODEL ?? "ibm-granite/granite-4.0-350m");
const asked = { model, prompt: "What is the capital of France?", temperature: 0 };

const whole = await generateText(asked);
console.log("generate:", whole.text, whole.response.body.confidence.score);

const stream = streamText({ ...asked, includeRawChunks: true });
let confidence;
for await (const part of stream.fullStream) {
  if (part.type === "raw") confidence = part.rawValue.response?.confidence ?? confidence;
}
console.log("stream:", await stream.text, confidence.score);

const stockOf = tool({
  description: "Look up how many of an item are in the warehouse.",
  inputSchema: z.object({ item: z.string() }),
  execute: async () => 417,
});
const withTool = await generateText({
  ...asked,
  prompt: "How many bolts are in the warehouse?",
  tools: { stockOf },
  stopWhen: stepCountIs(3),
});
console.log("tool:", withTool.text);
