// A chat completion's chunks.
import { call } from "../shared/api.js";

const RETRY_MS = 300;

// The server holds a request only so long for a model that loads. The load goes on, so ask again.
async function open(json, signal) {
  for (;;) {
    try {
      return await call("v1/chat/completions", { json, signal });
    } catch (error) {
      if (error.code !== "model_loading") throw error;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

export async function* chatChunks(request, signal) {
  const response = await open({ ...request, stream: true, stream_options: { include_usage: true } }, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const read = () => reader.read().catch(() => ({ done: true }));
  let unread = "";
  for (let part = await read(); !part.done; part = await read()) {
    const lines = (unread + part.value).split("\n");
    unread = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw Object.assign(new Error(), chunk.error);
      yield chunk;
    }
  }
  throw new Error("The connection closed before the answer ended.");
}
