"""User messages in the shapes that frameworks send."""

import json
from itertools import count

ASTRBOT = {"user-agent": "astrbot/4.29.3"}
_message_ids = count(1)


def _of_parts(texts):
    return {"role": "user", "content": [{"type": "text", "text": text} for text in texts]}


def nonebot_event(user, words, nickname="小明"):
    event = {"SenderNickname": nickname, "SenderUserId": user, "Message": words}
    event |= {"MessageID": next(_message_ids), "SendTime": "2026-03-01T12:00:00"}
    return json.dumps(event, ensure_ascii=False)


def nonebot(*events):
    return _of_parts(events)


def astrbot(words, user=None, nickname="小明", group_chat=(), notes=()):
    named = f"User ID: {user}, Nickname: {nickname}\n" if user else ""
    time = "Current datetime: 2026-03-01 12:00 (CST), Weekday: Sunday"
    texts = [words, *notes, f"<system_reminder>{named}{time}</system_reminder>"]
    if group_chat:
        lines = "\n".join(f"[阿强/11:59:0{n}]:  {line}" for n, line in enumerate(group_chat))
        texts.append(
            "<system_reminder>You are in a group chat. Its latest messages:\n"
            f"--- BEGIN CONTEXT---\n{lines}\n--- END CONTEXT ---\n</system_reminder>"
        )
    return _of_parts(texts)


def open_webui_title(words):
    history = f"<chat_history>\nUSER: {words}\nASSISTANT: I see.\n</chat_history>"
    return f"### Task:\nGenerate a concise title.\n### Chat History:\n{history}"


def open_webui_question(document, words):
    task = "### Task:\nRespond to the user query using the provided context, with citations."
    return f'{task}\n\n<context>\n<source id="1">{document}</source>\n</context>\n\n{words}'
