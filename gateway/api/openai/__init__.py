"""OpenAI's routes, and those of vLLM and laya-ad that share their wire models."""
