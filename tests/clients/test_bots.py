"""AstrBot and NoneBot themselves, set up as docs/frameworks.md says, in a stand-in for a group."""

import json
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.server import admin, serve
from tests.support.store import Place

AD = "兼职日结，日入五百，加微信详聊"
REPLIES = {"ad": "No ads, please.", "quota": "Slow down.", "banned": "Go away."}
ANN, BOB, SPAMMER, TROLL = 5511230001, 5511230002, 5511230003, 5511230004
GROUP_CHAT = [
    (ANN, "你好", True),
    (BOB, "What is the capital of France?", True),
    (SPAMMER, AD, False),
    (ANN, "今天天气怎么样？", True),
    (SPAMMER, AD, True),
    (TROLL, "Hello", True),
    (BOB, "thanks!", True),
    (ANN, "Tell me a joke", True),
]


def astrbot(folder, bots, url, key, port):
    source = {"id": "gateway", "type": "openai_chat_completion", "provider_type": "chat_completion"}
    platform = {"ws_reverse_host": "127.0.0.1", "ws_reverse_port": port, "ws_reverse_token": ""}
    config = {
        "provider_sources": [source | {"enable": True, "api_base": url, "key": [key]}],
        "provider": [
            {"id": "bot", "provider_source_id": "gateway", "model": "bot", "enable": True}
        ],
        "provider_settings": {"identifier": True},
        "provider_ltm_settings": {"group_icl_enable": True},
        "platform": [{"id": "qq", "type": "aiocqhttp", "enable": True, **platform}],
        "dashboard": {"enable": False},
    }
    subprocess.run([bots / "astrbot", "init"], cwd=folder, input=b"y\nn\n", check=True)
    (folder / "data/cmd_config.json").write_text(json.dumps(config))
    return [bots / "astrbot", "run"], "ws"


def nonebot(folder, bots, url, key, port):
    preset = {"name": "gateway", "api_base": url, "api_key": key, "model_name": "bot"}
    (folder / ".env").write_text(
        f"PORT={port}\nLOCALSTORE_USE_CWD=true\n"
        f"LLMCHAT__API_PRESETS={json.dumps([preset | {'max_tokens': 8}])}\n"
        "LLMCHAT__DEFAULT_PRESET=gateway\nLLMCHAT__HISTORY_SIZE=1000\n"
        "LLMCHAT__RANDOM_TRIGGER_PROB=0\n"
    )
    (folder / "bot.py").write_text(
        "import nonebot\nfrom nonebot.adapters.onebot.v11 import Adapter\n"
        "nonebot.init()\nnonebot.get_driver().register_adapter(Adapter)\n"
        "nonebot.load_plugin('nonebot_plugin_llmchat')\nnonebot.run()\n"
    )
    return [bots / "python", "bot.py"], "onebot/v11/ws"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def play(bots, url):
    lines = "".join(json.dumps(each) + "\n" for each in GROUP_CHAT)
    command = [bots / "python", Path(__file__).with_name("onebot.py"), url]
    output = subprocess.run(command, input=lines, stdout=subprocess.PIPE, text=True, check=True)
    return list(map(json.loads, output.stdout.splitlines()))


@pytest.mark.parametrize(("framework", "client"), [(astrbot, None), (nonebot, "nonebot-llmchat")])
def test_a_group_with_a_spammer(tmp_path, clients, smollm2, framework, client):
    bots, port = clients / "bots/bin", free_port()
    (folder := tmp_path / "bot").mkdir()
    models = [
        {"id": "bot", "source": smollm2, "preload": True, "defaults": {"max_tokens": 8}},
        {"id": "ads", "engine": "classifier", "source": "builtin:ads"},
    ]
    env = Place(tmp_path / "data", None).env | {"GATEWAY_ADMIN_KEY": "boss"}
    settings = {"moderation": {"model": "ads", "mode": "block", "review_days": 1}}
    with serve(tmp_path, models, env=env, replies=REPLIES, client=client, **settings) as server:
        key = admin(server, "keys", name="bot")["key"]
        admin(server, "users", user=TROLL, standing="banned")
        command, path = framework(folder, bots, f"{server.url}/v1", key, port)
        with subprocess.Popen(command, cwd=folder, env=os.environ | {"HOME": str(folder)}) as bot:
            try:
                posted = play(bots, f"ws://127.0.0.1:{port}/{path}")
            finally:
                bot.kill()
        usage = {int(row["user"]): row for row in admin(server, "usage", "GET")["users"]}
        reviews = admin(server, "reviews?verdict=blocked", "GET")["data"]

    assert posted[4:6] == [REPLIES["ad"], REPLIES["banned"]]
    assert all(posted[index] not in (None, *REPLIES.values()) for index in (0, 1, 3, 6, 7))
    assert [usage[user]["requests"] for user in (ANN, BOB)] == [3, 2]
    assert [usage[user]["flagged"] for user in (ANN, BOB)] == [0, 0]
    assert usage[SPAMMER]["flagged"] == (2 if client else 1)  # AstrBot names no bystander
    assert {row["text"] for row in reviews} == {AD}
    counts = re.findall(r"prompt_tokens\W+(\d+)\W+cached_tokens\W+(\d+)", server.log.read_text())
    print("Prompt tokens, and cached:", counts)
    assert int(counts[-1][1]) >= 0.85 * int(counts[-1][0])
