"""A stand-in for QQ: it plays a group's messages to a bot over OneBot 11, and prints its answers.

It runs in the bots' environment. Each line of input is `[user, words, addresses the bot]`.
"""

import json
import sys
import time
from itertools import count

from websockets.sync.client import connect

BOT, GROUP = 10000, 20000
ids = count(1)


def connected(url):
    headers = {"X-Self-ID": str(BOT), "X-Client-Role": "Universal"}
    for _ in range(600):
        try:
            return connect(url, additional_headers=headers)
        except OSError:
            time.sleep(0.2)
    raise SystemExit("The bot never listened.")


def event(user, words, addressed):
    segments = [{"type": "at", "data": {"qq": str(BOT)}}] * addressed
    return {
        **{"post_type": "message", "message_type": "group", "sub_type": "normal", "font": 0},
        **{"time": int(time.time()), "self_id": BOT, "group_id": GROUP, "user_id": user},
        "message_id": next(ids),
        "message": [*segments, {"type": "text", "data": {"text": words}}],
        "raw_message": words,
        "sender": {"user_id": user, "nickname": f"Member {user % 100}", "card": ""},
    }


def listen(socket, seconds):
    """Answer the bot's calls until it posts a message, and return that."""
    while True:
        try:
            call = json.loads(socket.recv(seconds))
        except TimeoutError:
            return None
        data = {"message_id": next(ids), "user_id": BOT, "nickname": "bot", "card": "bot"}
        socket.send(json.dumps({"status": "ok", "retcode": 0, "data": data, "echo": call["echo"]}))
        if call["action"] in ("send_msg", "send_group_msg"):
            return "".join(each["data"].get("text", "") for each in call["params"]["message"])


with connected(sys.argv[1]) as socket:
    for user, words, addressed in map(json.loads, sys.stdin):
        socket.send(json.dumps(event(user, words, addressed)))
        print(json.dumps(listen(socket, 60) if addressed else None), flush=True)
        while listen(socket, 2.5) is not None:  # NoneBot posts a long answer in parts, 2 s apart
            pass
