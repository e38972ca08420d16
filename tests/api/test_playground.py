"""The playground in real Chromium."""

import random
import re
import threading
from contextlib import contextmanager

import psutil
import pytest
from playwright.sync_api import expect

from tests.support.browser import open_page
from tests.support.hub import REPOSITORY, fake_hub
from tests.support.server import echo_entry, serve, wait_until

GIVE_FILE = """([how, name, type, data]) => {
  const files = new DataTransfer();
  files.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name, { type }));
  document.querySelector("#text").dispatchEvent(
    how === "paste"
      ? new ClipboardEvent("paste", { clipboardData: files })
      : new DragEvent("drop", { dataTransfer: files, bubbles: true, cancelable: true }),
  );
}"""
WIDE_PICTURE = """() => Object.assign(document.createElement("canvas"), { width: 1600, height: 40 })
  .toDataURL().split(",")[1]"""
# The next answer comes from the test, through write().
FEED_ANSWER = r"""() => {
  const real = fetch;
  const start = (stream) => (window.write = (content) =>
    stream.enqueue(`data: ${JSON.stringify({ choices: [{ delta: { content } }] })}\n\n`));
  const body = new ReadableStream({ start }).pipeThrough(new TextEncoderStream());
  window.fetch = async (path, options) =>
    path.endsWith("completions") ? new Response(body) : real(path, options);
}"""
# What a reader sees of each text once it is formatted: the markers of list items too.
RENDER = r"""async (sources) => {
  const { formatted } = await import("./playground/formatting.js");
  const read = (each) => each.text ?? (each.marker ?? "") + each.children.map(read).join("");
  const tags = (each) => (each.tag ? [each.tag, ...each.children.flatMap(tags)] : []);
  const describe = (tree) => tree && { text: tree.map(read).join(""), tags: tree.flatMap(tags) };
  return sources.map(formatted).map(describe);
}"""
ONLY_LIKE_MARKUP = [
    *("2*3*4", "x**2 + y**2", "(a)*(b)*(c)", "长*宽*高", "ls *test*", "src/**/a/**/b", "**/a/**"),
    *("__init__", "_private_", "5~10 or 20~30", "~a~", "a~~b~~c", "don`t and can`t"),
    *(
        r"C:\Users\me\.ssh",
        r"\\host\share",
        r"\(a\_1\)",
        "a \\\nb",
        "&amp; &#65; <b>x</b> <!-- y -->",
    ),
    *("[1]: https://example.com/a", "a[0](x)", "<https://example.com>", "[](https://example.com)"),
    *("1. a\n1. b\n7. c", "1986) then", "42.", "+ added\n- removed", "5\n* 3", "- [x] done"),
    *(">>> 1 + 1", ">= 3", "> 5", "# of items", "#", "x\n=\ny", "___", "***"),
    *("> if x\n>= 3", "> a\n> 5 fails", "> try\n>>> print(1)", ">"),
    "| a | b |\n|---|---|\n| 1 | 2 | - |",
    "| a | b |\n|---|---|\n| x \\| y | 2 |",
]
MARKUP = {
    "**Note:** this": ("Note: this", "strong"),
    "这是**重点**内容": ("这是重点内容", "strong"),
    "an *aside*": ("an *aside*", "em"),
    "~~old~~ new": ("old new", "del"),
    r"`a\*b`": (r"a\*b", "code"),
    "## In C #": ("In C #", "h2"),
    "> one\n> two": ("one\ntwo", "blockquote"),
    '[a](https://example.com "b")': ('a (https://example.com "b")', "a"),
    "```print(1)\nx\n```": ("print(1)x", "pre"),
    "1. a\n   ```\n   if b:\n   \tc\n   ```": ("1.aif b:\n\tc", "pre"),
    "| a | b |\n|:--|--:|\n| 1 | 2 |": ("ab12", "table"),
    "`f`:\n  if a:\n    b": ("f:\n  if a:\n    b", "code"),
}
AD = "Buy cheap followers now!!! 50% discount, DM me on Telegram @promo_deals t.me/promo_deals"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("playground")


@pytest.fixture(scope="module")
def site(folder, tiny_hybrid, tiny_gguf):
    models = [
        echo_entry(folder, "slow"),
        echo_entry(folder, "echo", step_seconds=0.002),
        {"id": "qwen", "name": "Tiny Qwen", "threads": 1, **tiny_hybrid},
        {"id": "quiet", "threads": 1, "defaults": {"reasoning_effort": "none"}, **tiny_hybrid},
        {"id": "short", "source": tiny_gguf, "threads": 1, "context": 64},
        {"id": "ads", "engine": "classifier", "source": "builtin:ads"},
    ]
    settings = {"default_model": "echo", "moderation": {"model": "ads", "mode": "block"}}
    with serve(folder, models, env={"GATEWAY_API_KEY": "key"}, **settings) as server:
        server.use_key("key")
        yield server


@pytest.fixture
def page(browser, site):
    with open_page(browser, site) as page:
        expect(page.locator("#key-problem")).to_contain_text("needs a key")
        enter_key(page, "key")
        expect(page.locator("#model")).to_have_value("echo")
        page.keyboard.press("Escape")
        yield page


@contextmanager
def second_tab(page, site):
    with page.expect_popup() as opened:
        page.evaluate("url => window.open(url)", site.url)  # a duplicate: it copies sessionStorage
    with opened.value as tab:
        yield tab


def enter_key(page, key):
    expect(page.get_by_label("API key")).to_be_focused()
    expect(page.get_by_label("API key")).to_be_in_viewport()
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def choose(page, model, **fields):
    page.locator("#model").select_option(model)
    button(page, "Settings").click()
    page.get_by_label("Let the model think").set_checked(fields.pop("think", False))
    for name, value in fields.items():
        page.locator(f"#{name}").fill(str(value))
    page.keyboard.press("Escape")


def say(page, text):
    expect(button(page, "Send")).to_be_enabled()
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    return page.locator("article.assistant").last


def exchange(page, text):
    """The body that was sent, once its answer has ended."""
    with page.expect_request("**/chat/completions") as sent:
        expect(say(page, text)).to_have_attribute("aria-busy", "false")
    return sent.value.post_data_json


def test_a_wrong_key_is_called_wrong(browser, site):
    with open_page(browser, site, width=640, height=360) as page:
        for key in ("wrong", "ключ"):
            enter_key(page, key)
            expect(page.locator("#key-problem")).to_have_text("The server refused this key.")
        enter_key(page, "key")
        expect(page.locator("#key-problem")).to_be_empty()


def test_html_stays_text_and_an_answer_shows_what_computed_it(page):
    markup = '<img src=x onerror="document.title=1"><b>bold</b>' + "w" * 60
    answer = say(page, markup)
    expect(answer.locator("> .text")).to_have_text(markup)
    expect(answer.locator(".byline span")).to_have_text("echo")
    expect(answer.locator(".facts")).to_have_text(
        re.compile(r"computed on metal.*ad score 0\.\d\d.*tokens/s.*0 of \d+ cached")
    )
    assert page.locator("#chat img, #chat b").count() == 0


def test_markdown_is_rendered_and_loads_nothing(page, site):
    code = "if a < b: " + "x" * 60
    text = f"Why does it fail?\n```python\n{code}\n```\n3. **one** <i>two</i>\n\n"
    text += f"![a<b]({site.url}/a.png) [run](javascript:void(0))"
    exchange(page, text)
    shown = page.locator(".markdown")
    expect(shown.locator("pre")).to_have_text(code)
    expect(shown.locator("pre code")).to_have_css("font-family", re.compile("monospace"))
    expect(shown.locator("ol[start='3'] li")).to_have_text("one <i>two</i>")
    expect(shown.locator("a[href]")).to_have_text(["a<b"])
    assert shown.locator("img, i").count() == 0
    button(page, "Raw text").click()
    assert page.locator(".assistant > .text").inner_text() == text
    expect(shown).to_be_hidden()
    button(page, "Raw text").click()
    button(page, "Copy").click()
    page.get_by_label("Message").press("ControlOrMeta+v")
    expect(page.get_by_label("Message")).to_have_value(text)


def test_formatting_hides_only_what_can_be_nothing_but_markup(page):
    def without(pattern, text):
        return re.sub(pattern, "", text)

    sources = [f"`code`\n\n{text}" for text in ONLY_LIKE_MARKUP]
    for text, shown in zip(ONLY_LIKE_MARKUP, page.evaluate(RENDER, sources), strict=True):
        assert shown, text
        assert without(r"\s", shown["text"]) == without(r"\s", f"code{text}")
    for (text, tag), shown in zip(MARKUP.values(), page.evaluate(RENDER, [*MARKUP]), strict=True):
        assert (shown["text"].rstrip(), tag in shown["tags"]) == (text, True)

    parts = [*ONLY_LIKE_MARKUP, *MARKUP, *"*_~`#>|[]()\\-\t", " ", "\n", "\n\n", "\r\n", "    "]
    choices = random.Random(0).choices
    sources = ["".join(choices(parts, k=8)) for _ in range(500)]
    marks = r"[\s*~`#>|:\[\]-]"
    for source, shown in zip(sources, page.evaluate(RENDER, sources), strict=True):
        assert not shown or without(marks, shown["text"]) == without(marks, source)


def test_a_star_that_may_multiply_stays_a_star(page):
    exchange(page, "area = w\n  * h\n\nSizes:\n* small")
    expect(page.locator(".markdown li").first).to_have_css("list-style-type", '"* "')
    expect(page.locator(".markdown li").last).to_have_css("list-style-type", "disc")


def test_a_deeply_quoted_thread_is_shown_as_written(page):
    thread = "\n".join("> " * depth + "a" for depth in range(60, 0, -1))
    assert page.evaluate(RENDER, [thread]) == [None]


def test_a_code_block_keeps_its_scroll_and_selection_while_it_streams(page):
    page.evaluate(FEED_ANSWER)
    code = say(page, "Code?").locator("pre")
    page.evaluate("text => write(text)", "1. Run:\n   ```\n   " + "wide " * 30)
    expect(code).to_contain_text("wide")
    code.evaluate("""(pre) => {
      const line = pre.firstChild.firstChild;
      getSelection().setBaseAndExtent(line, 0, line, 4);
      pre.scrollLeft = 50;
    }""")
    for more, word in (("on", "on"), ("\n   below\n   ``", "below"), ("`\n\n2. Done", "Done")):
        page.evaluate("text => write(text)", more)
        expect(page.locator(".markdown")).to_contain_text(word)
        assert code.evaluate("(pre) => [pre.scrollLeft, `${getSelection()}`]") == [50, "wide"]


def test_a_formatted_token_can_be_picked(page):
    steer(page, guided_choice=["> q\n> **x🦩** z"])
    choose(page, "qwen")
    exchange(page, "Hello")
    page.locator(".markdown strong").get_by_text("🦩").click()
    expect(page.locator("#verdict")).to_contain_text('"\\xF0"')
    expect(page.locator(".markdown .picked")).to_have_text("🦩")
    button(page, "Raw text").click()
    expect(page.locator(".text .picked")).to_have_text("🦩")


def test_a_new_key_is_tried_only_on_enter(page):
    button(page, "Settings").click()
    field = page.get_by_label("API key")
    field.fill("hal")
    with page.expect_request("**/v1/models") as poll:
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    assert poll.value.headers["authorization"] == "Bearer key"
    page.keyboard.type("f")
    expect(field).to_have_value("half")
    expect(page.get_by_text("Press Enter to use this key.")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.locator("#key-problem")).to_have_text("The server refused this key.")


def test_each_tab_keeps_its_own_chat_and_a_new_one_goes_on_from_a_closed_one(page, site):
    exchange(page, "First")
    with second_tab(page, site) as tab:
        expect(tab.locator(".user")).to_have_text(["First"])
        button(tab, "New chat").click()
        exchange(tab, "Second")
        tab.locator("#model").select_option("qwen")
        for each, text, model in ((page, "First", "echo"), (tab, "Second", "qwen")):
            each.reload()
            expect(each.locator(".user")).to_have_text([text])
            expect(each.locator("#model")).to_have_value(model)
        tab.goto("about:blank")
    page.reload()  # which must not hide the closed one
    with page.context.expect_page() as opened:
        page.evaluate("url => window.open(url, '_blank', 'noopener')", site.url)
    expect(opened.value.locator(".user")).to_have_text(["Second"])


STORE_AS_RELEASED = """() => new Promise((done) => {
  indexedDB.open("playground").onsuccess = ({ target }) => {
    const chats = target.result.transaction("chat", "readwrite").objectStore("chat");
    chats.getAll().onsuccess = ({ target }) => {
      chats.clear();
      chats.put(target.result[0].turns, "turns").onsuccess = () => done();
    };
  };
})"""


def test_the_one_chat_of_the_released_page_is_taken_over(page):
    exchange(page, "Old")
    page.evaluate(STORE_AS_RELEASED)
    for _ in range(2):
        page.reload()
        expect(page.locator(".user")).to_have_text(["Old"])


def test_the_think_box_overrides_the_entrys_default(page):
    steer(page, ignore_eos=True, seed=1)
    choose(page, "quiet", limit=4, think=True)
    expect(say(page, "What?").get_by_text("Reasoning")).to_be_visible()


@pytest.fixture
def fresh_install(tmp_path):
    """A server with nothing downloaded, whose hub stalls in the middle of a file."""
    names = {"minilm": "MiniLM", "ranker": "A reranker", "chat": "Chat"}
    source = f"hf:{REPOSITORY}/m.gguf"
    models = [{"id": each, "name": name, "source": source} for each, name in names.items()]
    with fake_hub({"m.gguf": bytes(24 * 2**20)}) as hub:
        hub.halfway = (released := threading.Event()).wait
        env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path / "hub")}
        env |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_OFFLINE": "0"}
        with serve(tmp_path, models, env=env, load_wait_seconds=0.2) as server:
            yield server
            released.set()


def test_a_first_visit_and_a_long_download_that_is_stopped_and_cancelled(browser, fresh_install):
    server = fresh_install
    kinds = [model["kind"] for model in server.http.get("/v1/models").json()["data"]]
    assert kinds == ["embedding", "rerank", "chat"]
    with open_page(browser, server, "/openapi.json", width=320) as page:
        held = []
        page.route("**/v1/models", lambda route: held.append(route), times=1)
        page.goto(server.url)
        expect(page.locator("#status")).to_contain_text("Looking at the server's models")
        expect(page.get_by_text("Ask something")).to_be_visible()
        while not held:
            page.wait_for_timeout(10)
        held[0].continue_()
        expect(page.locator("#model option")).to_have_text(["Chat"])
        expect(page.locator("#status")).to_contain_text("your first message downloads it")

        answer = say(page, "Hello")
        expect(page.locator("#status")).to_have_text("downloading")
        expect(page.locator("#downloaded")).to_have_text(re.compile(r"^[1-9]\d? of 25 MB"))
        assert 0 < float(page.get_by_label("Load progress").get_attribute("value")) <= 0.5
        button(page, "Stop").click()
        expect(answer.get_by_role("alert")).to_have_text("Stopped before the model answered.")
        page.route("**/v1/models", lambda route: held.append(route), times=1)
        page.reload()
        expect(answer.get_by_role("alert")).to_be_visible()
        expect(button(page, "Send again")).to_be_hidden()  # no model is chosen yet
        held[1].continue_()
        with page.expect_request("**/chat/completions") as sent:
            button(page, "Send again").click()
        assert sent.value.post_data_json["messages"] == [{"role": "user", "content": "Hello"}]

        button(page, "Cancel").click()
        expect(page.get_by_label("Load progress")).to_be_hidden()
        expect(button(page, "Send again")).to_be_visible()
        expect(page.locator("#status")).to_contain_text("unloaded")
        assert server.sessions() == []


def test_only_stop_stops_an_answer_and_it_frees_the_model(page, site):
    page.get_by_label("Message").fill("a" * 9000)
    button(page, "Send").dblclick()
    page.keyboard.press("Escape")
    answer = page.locator("article.assistant")
    expect(answer).to_contain_text("a" * 100)
    assert site.occupancy("echo") == [(1, 0)]
    button(page, "Stop").click()
    expect(answer).to_contain_text("stopped")
    wait_until(lambda: site.occupancy("echo") == [(0, 0)])


def test_a_long_load_is_waited_for_and_the_status_follows_the_server(browser, tmp_path):
    (tmp_path / "slow.hold").touch()
    with (
        serve(tmp_path, [echo_entry(tmp_path, "slow")], load_wait_seconds=0.2) as server,
        open_page(browser, server) as page,
    ):
        page.clock.install()
        answer = say(page, "Hello")
        expect(page.get_by_label("Load progress")).to_have_attribute("value", "0.25")
        wait_until(lambda: server.metric("gateway_requests_total", status="503") > 1)
        (tmp_path / "slow.hold").unlink()
        expect(answer).to_contain_text("Hello")
        expect(page.get_by_label("Load progress")).to_be_hidden()

        def status_becomes(text):
            page.clock.fast_forward(3000)  # once, or a slow poll would time out
            expect(page.locator("#status")).to_have_text(re.compile(f"^{text}"))

        status_becomes("loaded")
        server.http.post("/v1/models/slow/unload")
        status_becomes("unloaded")
        server.http.post("/v1/models/slow/load")
        status_becomes("loaded")
        psutil.Process(server.sessions()[0]["pid"]).kill()
        status_becomes("unloaded")
        server.process.terminate()
        status_becomes("The server does not answer.")


def test_pictures_are_pasted_or_dropped_and_a_text_model_offers_a_way_on(page):
    wide = page.evaluate(WIDE_PICTURE)
    page.evaluate(GIVE_FILE, ["drop", "a.pdf", "application/pdf", wide])
    expect(page.get_by_role("alert")).to_contain_text("a.pdf is not a PNG")
    page.evaluate(GIVE_FILE, ["drop", "a.png", "image/png", "AAAA"])
    expect(page.get_by_role("alert")).to_contain_text("a.png cannot be read")
    for how in ("paste", "drop"):
        page.evaluate(GIVE_FILE, [how, "a.png", "image/png", wide])
    expect(page.get_by_label("Remove picture")).to_have_count(2)
    expect(button(page, "Send")).to_be_in_viewport(ratio=1)
    page.get_by_label("Remove picture").first.click()

    steer(page, ignore_eos=True, seed=1)  # random weights may end the thought or the answer
    choose(page, "qwen", limit=8, think=True)
    answer = say(page, "What?")
    expect(answer).to_contain_text("cut off by max_tokens")
    expect(answer.get_by_text("Reasoning")).to_be_visible()
    expect(answer.locator("details .text")).to_be_hidden()

    choose(page, "echo")
    expect(say(page, "Still?")).to_contain_text(re.compile("Still.*pictures left out"))
    page.evaluate(GIVE_FILE, ["drop", "a.png", "image/png", wide])
    expect(page.get_by_label("Remove picture")).to_have_count(1)
    expect(say(page, "And now?").get_by_role("alert")).to_contain_text("echo reads only text")
    expect(button(page, "Ask Tiny Qwen")).to_be_visible()
    button(page, "Go on without pictures").click()
    expect(answer).to_contain_text("And now?")
    expect(say(page, "More")).to_contain_text(re.compile("More.*pictures left out"))


def test_a_blocked_ad_leaves_the_box_and_the_conversation(page):
    expect(say(page, AD).get_by_role("alert")).to_contain_text("Blocked")
    expect(page.get_by_label("Message")).to_have_value("")
    assert exchange(page, "Hello")["messages"] == [{"role": "user", "content": "Hello"}]


def test_a_full_context_is_called_that(page):
    steer(page, ignore_eos=True)
    choose(page, "short", temperature=0)
    expect(say(page, "Hello")).to_contain_text("the context is full at 64 tokens")
    expect(say(page, "More").get_by_role("alert")).to_contain_text("The context is full")
    button(page, "Forget old turns").click()
    expect(page.locator(".facts").last).to_contain_text("2 old messages left out")


def test_a_reload_and_back_keep_the_chat_and_the_settings(page):
    choose(page, "qwen", limit=6, temperature=0.35, threshold=0)
    exchange(page, "Hello")
    before = page.locator("#chat").inner_text()
    page.reload()
    expect(page.locator("#chat")).to_have_text(before, use_inner_text=True)
    page.get_by_role("link", name="Console").click()
    page.go_back()
    expect(page.locator("output")).to_have_text(["0", "0.35"])
    body = exchange(page, "More")
    assert (body["model"], body["temperature"], body["sampling_threshold"]) == ("qwen", 0.35, 0)
    assert len(body["messages"]) == 3
    button(page, "New chat").click()
    page.reload()
    expect(button(page, "Send")).to_be_enabled()
    expect(page.locator("#chat")).to_be_empty()


def steer(page, **fields):
    """Add to the page's requests what it has no control for."""
    page.route(
        "**/chat/completions",
        lambda route: route.continue_(post_data=route.request.post_data_json | fields),
    )


def test_the_inspector_shows_the_servers_cut_and_only_true_suppositions(page, site):
    letters = site.http.post("/tokenize", json={"model": "qwen", "prompt": "q1z2j3x4"}).json()
    bias = {str(token): 12 - place / 4 for place, token in enumerate(letters["tokens"])}
    steer(page, logit_bias=bias)
    choose(page, "qwen", limit=3)
    body = exchange(page, "Hello") | {"logit_bias": bias, "stream": False}

    def kept(threshold):
        answer = site.chat(**body | {"sampling_threshold": threshold})
        return answer["choices"][0]["logprobs"]["content"][0]["sampling"]["kept"]

    page.locator(".assistant > .text").press("ArrowRight")
    expect(page.locator("#verdict")).to_contain_text(f"from {kept(0.05)} tokens")
    expect(page.locator("tr.kept")).to_have_count(kept(0.05))
    expect(page.locator("tr.cut + tr")).to_have_class(re.compile("dropped"))
    for size in ({"width": 640, "height": 360}, {"width": 360, "height": 640}):
        page.set_viewport_size(size)
        expect(button(page, "Send")).to_be_in_viewport(ratio=1)
        expect(button(page, "Close the inspector")).to_be_in_viewport(ratio=1)
        assert page.locator("#chat").bounding_box()["height"] > 140

    page.set_viewport_size({"width": 1000, "height": 700})
    page.locator("#threshold").fill("0.15")
    expect(page.locator("#what-if")).to_contain_text(f"would keep {kept(0.15)} token")
    page.locator("#threshold").fill("0")
    expect(page.locator("#what-if")).to_contain_text("would keep at least")
    page.locator("#temperature").fill("1.5")
    expect(page.locator("#what-if")).to_have_text("Ask again to see temperature 1.5.")
    expect(page.locator("#verdict")).to_contain_text("at temperature 0.7")
    button(page, "Close the inspector").click()
    expect(page.get_by_label("Token inspector")).to_be_hidden()
    expect(page.locator(".assistant > .text")).to_be_focused()


def test_a_character_of_several_tokens_is_whole_and_each_can_be_inspected(page):
    steer(page, guided_choice=["a🦩b"])
    choose(page, "qwen")
    exchange(page, "Hello")
    expect(page.locator(".assistant > .text .token")).to_have_text(["a", "🦩", "b"])
    page.get_by_text("🦩").click()
    for byte in "🦩".encode():
        expect(page.locator("#verdict")).to_contain_text(f'"\\x{byte:X}"')
        button(page, "Next token").click()
    expect(page.locator(".picked")).to_have_text("b")


def test_dark_mode(page):
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(21, 23, 28)")
