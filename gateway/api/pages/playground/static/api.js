import { call } from "../shared/api.js";

export async function* chatChunks(request, signal) {
  const json = { ...request, stream: true, stream_options: { include_usage: true } };
  const response = await call("v1/chat/completions", { json, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (unread + read.value).split("\n");
    unread = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
  throw new Error("The connection closed before the answer ended.");
}
