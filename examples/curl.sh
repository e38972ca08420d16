#!/bin/sh
# A streamed answer from the default model.
curl --no-buffer --silent --show-error --fail "$OPENAI_BASE_URL/chat/completions" \
  --header "Authorization: Bearer $OPENAI_API_KEY" \
  --data '{"messages": [{"role": "user", "content": "Say hello."}], "max_tokens": 32, "stream": true}'
