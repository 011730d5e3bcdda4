// Each fills these fields of the form, and empties the others.
const WEATHER = [{ type: "function", function: {
  name: "get_weather", description: "The forecast for a city.",
  parameters: { type: "object", properties: { city: { type: "string" }, days: { type: "integer" } }, required: ["city", "days"] },
} }];

export const EXAMPLES = {
  "A fact": { question: "Who wrote Pride and Prejudice?" },
  "A description": { question: "Write a short paragraph about the city of Canberra." },
  "A document": {
    system: "Answer from this policy.",
    documents: "Time off: Staff get 28 days of paid holiday a year. Up to 5 unused days carry over until March. Requests go to the team lead two weeks ahead.",
    question: "List the three rules on time off.",
  },
  "A tool call": { tools: JSON.stringify(WEATHER), question: "What will the weather be in Lisbon for the next three days?" },
  "A vote": { route: "tts/early-stop", question: "A baker fills 6 boxes with 12 rolls each, and sells 15 rolls. How many are left?" },
};

export const BLANK = { question: "", system: "", documents: "", tools: "", schema: "", route: "chat/completions" };
