from tests.support.material import material
from tests.support.server import joined, serve, user


def test_smollm2_answers_a_question(tmp_path, smollm2):
    with serve(tmp_path, [{"id": "smollm2", "source": smollm2}]) as server:
        body = {"messages": user("What is the capital of France?"), "temperature": 0}
        assert "Paris" in server.text(**body, max_tokens=12)


def test_a_character_split_over_tokens_arrives_whole(tmp_path):
    with serve(tmp_path, [{"id": "qwen", "source": material("models/mini-qwen3.gguf")}]) as server:
        body = {"temperature": 0, "chat_template_kwargs": {"enable_thinking": False}}
        assert joined(server.chunks(messages=user("Say hello."), **body)) == "Hello! 你好 🦩"
