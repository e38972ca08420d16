"""The real Claude Code and Codex, set up as docs/agents.md says, on a scripted model."""

import os
import subprocess

import pytest

from tests.support.scripted import make_scripted
from tests.support.server import serve
from tests.support.templates import JSON_CALLS

CONTEXT = 65536


@pytest.fixture
def run_agent(tmp_path, clients, gguf_tokenizer):
    """The model calls the tool, and once a result is in its prompt, says "Finished"."""

    def run(tool, forced, chosen, command):
        # What the grammar forces must be one token, or the model loses its place in the script.
        script = ["<tool_call>", '\n{"name": "', tool, f'", "arguments": {forced}']
        script += [chosen + "}}\n", "</tool_call>"]
        after_result = "{% if 'tool' in messages | map(attribute='role') %}<|done|>{% endif %}"
        model = make_scripted(
            tmp_path / "agent.gguf",
            gguf_tokenizer,
            JSON_CALLS + after_result,
            script,
            control=["<|im_start|>", "<|done|>"],
            end="<|im_end|>",
            branch=["<|done|>", "Finished"],
        )
        entry = {"id": "coder", "aliases": ["gpt-5.5"], "source": model, "context": CONTEXT}
        entry |= {"sampling": {"temperature": 0}, "moderation": "off"}
        entry["defaults"] = {"max_tokens": 100}
        for name in ("home", "project"):
            (tmp_path / name).mkdir()
        with serve(tmp_path, [entry]) as server:
            program, *rest = (each.replace("URL", server.url) for each in command)
            env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home")}
            env |= {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "unused"}
            env |= {"ANTHROPIC_MODEL": "coder", "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(CONTEXT)}
            env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
            result = subprocess.run(
                [clients / "node_modules/.bin" / program, *rest],
                cwd=tmp_path / "project",
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=60,
            )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def test_claude_code_writes_a_file(run_agent, tmp_path):
    note = tmp_path / "project/note.txt"
    command = ["claude", "--print", "Write a note.", "--allowedTools", "Write"]
    chosen = f'file_path": "{note}", "content": "hello\\n"'
    assert "Finished" in run_agent("Write", '{"', chosen, command)
    assert note.read_text() == "hello\n"


def test_codex_applies_a_patch_through_its_custom_tool(run_agent, tmp_path):
    command = ["codex", "exec", "--skip-git-repo-check", "--sandbox", "workspace-write"]
    command += ["-m", "gpt-5.5", "-c", "model_provider=gateway"]
    command += ["-c", f"model_context_window={CONTEXT}"]
    command += ["-c", 'model_providers.gateway={name="gateway",base_url="URL/v1"}', "Write a note."]
    forced = '{"input": "*** Begin Patch\\'
    chosen = r'n*** Add File: note.txt\n+hello\n*** End Patch\n"'
    assert "Finished" in run_agent("apply_patch", forced, chosen, command)
    assert (tmp_path / "project/note.txt").read_text() == "hello\n"
