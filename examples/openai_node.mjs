// OpenAI's SDK for Node: its tool loop on a stream, and the Responses API.
import OpenAI from "openai";

const client = new OpenAI(); // reads OPENAI_BASE_URL and OPENAI_API_KEY
const model = process.env.MODEL;

const getWeather = {
  name: "get_weather",
  description: "Weather in a city",
  parameters: { type: "object", properties: { city: { type: "string", enum: ["Paris", "Tokyo"] } }, required: ["city"] },
  parse: JSON.parse,
  function: ({ city }) => {
    console.log("looked up", city);
    return "sunny";
  },
};
const runner = client.chat.completions.runTools({
  model,
  messages: [{ role: "user", content: "What is the weather in Paris?" }],
  tools: [{ type: "function", function: getWeather }],
  temperature: 0,
  stream: true,
});
console.log(await runner.finalContent());

const response = await client.responses.stream({ model, input: "Say hello.", temperature: 0 }).finalResponse();
console.log(response.output.at(-1).content[0].text, "| backend:", response.backend);
