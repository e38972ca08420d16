import os
import subprocess
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(server, model, *command):
    env = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "unused", "MODEL": model}
    env |= {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "unused"}
    env["OLLAMA_HOST"] = server.url
    env["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # or it fetches one
    result = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout
