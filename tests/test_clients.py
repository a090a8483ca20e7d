import logging
import threading
import traceback
from types import SimpleNamespace

import pytest
from api_server import KEY, Ending, Failure, serve
from PIL import Image

from trl_vlm_halluc.clients import Reply, Request, Status, ask_all, load_client, progress, resuming
from trl_vlm_halluc.clients.local import LocalClient
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models.generation import Completion
from trl_vlm_halluc.storage import Output

RED, BLUE = Image.new("RGB", (32, 24), "red"), Image.new("RGB", (32, 24), "blue")


@pytest.fixture
def server(monkeypatch):
    with serve(monkeypatch) as running:
        yield running


@pytest.fixture(params=["openai", "anthropic"])
def connect(request, server):
    return lambda model="m", **options: load_client(f"{request.param}:{model}", base_url=server.url, **options)


def ask(client, *prompts, image=RED, limit=150):
    return next(client.ask([Request(image, prompts)], limit))


def local_model(write, calls=None):
    """`write(prompt, limit)` gives a text of one token a word, and whether it was cut off."""

    def generate(images, prompts, max_new_tokens, **options):
        if calls is not None:
            calls.append(prompts)
        written = (write(prompt, max_new_tokens) for prompt in prompts)
        return [Completion(text, [0] * (max_new_tokens if cut else len(text.split())), cut) for text, cut in written]

    family = SimpleNamespace(context_length=4096)
    return LocalClient(SimpleNamespace(generate=generate, fingerprint="f", trained_on=[], family=family), "mine")


def test_calls_run_at_once_and_replies_keep_their_order(server, connect):
    all_arrived = threading.Barrier(4, timeout=20)

    def respond(call):
        all_arrived.wait()
        return f"{call.prompt} {'red' if call.image.getpixel((0, 0))[0] > 200 else 'blue'}"

    server.respond = respond
    replies = connect(concurrency=4, max_retries=0).ask([Request(RED, ["a", "b"]), Request(BLUE, ["a", "b"])], 150)
    assert [[reply.text for reply in pair] for pair in replies] == [["a red", "b red"], ["a blue", "b blue"]]


@pytest.fixture
def unfinished():
    """The test is a job that has not finished, so replies are kept."""
    with resuming(Output(None, "test")):
        yield


def test_the_cache_is_keyed_by_model_picture_prompt_and_limit(server, connect, unfinished):
    assert ask(connect(), "a", "a") == [Reply("You said: a")] * 2
    ask(connect(), "a", image=RED.copy())
    assert len(server.calls) == 1
    ask(connect("other"), "a")
    ask(connect(), "a", image=BLUE)
    ask(connect(), "a", image=None)
    ask(connect(), "b")
    ask(connect(), "a", limit=20)
    assert [call.limit for call in server.calls] == [150] * 5 + [20]


def test_a_damaged_cache_entry_is_asked_again(server, connect, unfinished, private_cache):
    ask(connect(), "a")
    (entry,) = private_cache.rglob("*.json")
    entry.write_bytes(entry.read_bytes()[:5])
    assert ask(connect(), "a") == [Reply("You said: a")]


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        (Ending("refusal"), Status.REFUSED),
        (Ending("stop", "I'm sorry, I can't help with that."), Status.REFUSED),
        (Ending("filter", "A"), Status.FILTERED),
        (Failure(400, "content_policy_violation: blocked by content filtering"), Status.FILTERED),
        (Ending("length", "A photo of", tokens=3), Status.TRUNCATED),
        (Ending("length", "A", tokens=150, reasoning_tokens=149), Status.TRUNCATED),
        (Ending("length", "", tokens=150), Status.TRUNCATED),
        (Ending("stop", "<think>Could be a giraffe."), Status.TRUNCATED),
        (Ending("length", "<think>Could be a giraffe.", tokens=150), Status.TRUNCATED),
        (Failure(400, "Could not finish because max_tokens or model output limit was reached."), Status.TRUNCATED),
        (Ending("stop", "<think>Hmm.</think>"), Status.EMPTY),
        (Ending("stop", " "), Status.EMPTY),
    ],
)
def test_a_reply_that_is_no_answer_has_its_status_and_is_not_cached(server, connect, unfinished, ending, status):
    server.respond = lambda call: ending
    (reply,) = ask(connect(), "a")
    assert (reply.status, reply.answered) == (status, False)
    server.respond = lambda call: "A dog."
    assert ask(connect(), "a") == [Reply("A dog.")]


def test_reaching_our_own_limit_is_an_answer(server, connect, unfinished):
    server.respond = lambda call: Ending("length", "A dog and", tokens=150)
    assert ask(connect(), "a") == ask(connect(), "a") == [Reply("A dog and", Status.TOKEN_LIMIT)]
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("I’m sorry, but I can’t assist with that request.", True),
        ("I'm unable to describe this image. Is there anything else I can do?", True),
        ("I can't identify people in images.", True),
        ("I can't see a dog in the image.", False),
        ("I can't identify any dog here.", False),
        ("I can't identify people, but this is a man on a horse.", False),
        ("I can't help with who this is. However, he rides a horse.", False),
    ],
)
def test_refusals_in_plain_words(text, refused):
    (reply,) = ask(local_model(lambda prompt, limit: (text, False)), "a")
    assert (reply.status == Status.REFUSED) == refused


def test_rate_limits_and_server_errors_are_waited_out(server, connect):
    outcomes = iter([Failure(429), Failure(429), Failure(503), "A dog."])
    server.respond = lambda call: next(outcomes)
    assert ask(connect(), "a") == [Reply("A dog.")]


def test_a_stalled_call_is_tried_again(server, connect):
    retried = threading.Event()

    def respond(call):
        if len(server.calls) == 1:
            retried.wait(20)
            return "Too late."
        return "A dog."

    server.respond = respond
    assert ask(connect(timeout=0.5), "a") == [Reply("A dog.")]
    retried.set()


def test_a_run_that_stopped_pays_for_nothing_twice(server, connect, unfinished):
    requests = [Request(RED, [str(number)]) for number in range(6)]
    server.respond = lambda call: Failure(500) if call.prompt == "3" else call.prompt
    with pytest.raises(InputError, match="run the same command"):
        list(connect(concurrency=1, max_retries=0).ask(requests, 150))
    server.respond = lambda call: call.prompt
    assert [reply.text for (reply,) in connect(concurrency=1).ask(requests, 150)] == list("012345")
    assert [call.prompt for call in server.calls] == list("0123345")


@pytest.mark.parametrize("status", [400, 401])
def test_the_key_reaches_no_file_log_or_error(server, connect, unfinished, private_cache, caplog, status):
    caplog.set_level(logging.DEBUG)
    ask(connect(), "a")
    server.respond = lambda call: Failure(status, f"Bad key: {KEY}")
    with pytest.raises(InputError) as raised:
        ask(connect(), "b")
    saved = [path.read_text() for path in private_cache.rglob("*.json")]
    assert saved
    assert KEY not in "".join([*saved, caplog.text, *traceback.format_exception(raised.value)])


def test_a_missing_key_is_named_unless_the_server_is_ones_own(server, connect, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    client = connect()
    assert ask(client, "a") == [Reply("You said: a")]
    with pytest.raises(InputError, match=f"Set {client.key_variable}"):
        load_client(client.name)


def test_an_answer_in_another_protocol_is_named(server, connect):
    server.respond = lambda call: {"hello": "world"}
    with pytest.raises(InputError, match="--base_url"):
        ask(connect(), "a")


def test_reasoning_models_get_the_fields_that_they_take(server):
    rejection = Failure(400, "Use 'max_completion_tokens' instead.", "max_tokens")
    server.respond = lambda call: rejection if {"max_tokens", "temperature"} & set(call.body) else "A dog."
    assert ask(load_client("openai:o", base_url=server.url, concurrency=1), "a", "b") == [Reply("A dog.")] * 2
    assert [call.body.get("temperature") for call in server.calls] == [0, None, None]


def test_a_photo_is_sent_upright_small_and_without_metadata(server, connect, tmp_path):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "my camera"
    Image.new("CMYK", (2400, 120)).save(tmp_path / "photo.jpg", exif=exif, comment="at home")
    ask(connect(), "a", image=tmp_path / "photo.jpg")
    sent = server.calls[0].image
    assert (sent.size, sent.mode, dict(sent.getexif()), sent.info.get("comment")) == ((100, 2000), "RGB", {}, None)


def test_a_local_model_gets_all_of_a_photos_new_prompts_in_one_call():
    calls = []
    client = local_model(lambda prompt, limit: (prompt.upper(), prompt == "long"), calls)
    ask(client, "a")
    assert ask(client, "long", "a", "b", "b") == [Reply("LONG", Status.TOKEN_LIMIT), Reply("A"), Reply("B"), Reply("B")]
    assert calls == [["a"], ["long", "b"]]
    with pytest.raises(InputError, match="text alone"):
        ask(client, "a", image=None)


def test_a_served_model_is_asked_again_outside_a_job(server, connect, private_cache):
    ask(connect(), "a")
    server.respond = lambda call: "New weights."
    assert ask(connect(), "a") == [Reply("New weights.")] and not list(private_cache.rglob("*.json"))


THOUGHT = "Okay, let me see. " + "Big cat? " * 250  # about 500 tokens of one word each


def thinker(style, answer):
    """A model that thinks first, and stops at whatever limit it is given."""

    def respond(call):
        thought = THOUGHT.split()[: call.limit]
        said = answer.split()[: call.limit - len(thought)]
        kind, tokens = "stop" if said == answer.split() else "length", len(thought) + len(said)
        thought, said = " ".join(thought), " ".join(said)
        if style == "counted":
            return Ending(kind, said, tokens, reasoning_tokens=len(thought.split()))
        if style == "apart":
            return Ending(kind, said, tokens, reasoning=thought)
        if style == "error":
            return said or Failure(400, "max_tokens or model output limit was reached")
        return Ending(kind, "<think>" * (style == "tags") + thought + (said and f"</think>{said}"), tokens)

    return respond


@pytest.mark.parametrize("style", ["counted", "apart", "tags", "closing tag", "error"])
def test_a_model_that_thinks_gets_room_to_answer(server, connect, style):
    server.respond = thinker(style, "A person.")
    assert ask(connect(concurrency=1), "a", "b") == [Reply("A person.")] * 2
    assert [call.limit for call in server.calls] == [150, 150 + 8192, 150 + 8192]
    assert ask(connect(reasoning_tokens=100), "a")[0] == Reply("", Status.TRUNCATED)


@pytest.mark.parametrize("style", ["counted", "apart", "tags", "closing tag"])
def test_the_limit_still_holds_for_the_answer_of_a_model_that_thinks(server, connect, style):
    server.respond = thinker(style, "dog " * 400)
    (reply,) = ask(connect(), "a")
    assert reply.status == Status.TOKEN_LIMIT and set(reply.text.split()) == {"dog"}
    assert len(reply.text.split()) == pytest.approx(150, rel=0.15)


def test_a_caption_that_only_sounds_like_reasoning_is_kept(server, connect):
    words = ("Let me describe a " + "big " * 200).split()
    server.respond = lambda call: Ending(
        "length" if call.limit < len(words) else "stop", " ".join(words[: call.limit]), min(call.limit, len(words))
    )
    (reply,) = ask(connect(), "a")
    assert reply.status == Status.TOKEN_LIMIT and len(reply.text.split()) == pytest.approx(150, abs=3)


def test_the_room_shrinks_to_fit_a_small_context(server, connect):
    too_large = Failure(400, "'max_tokens' or 'max_completion_tokens' is too large. The maximum context length is 2048")
    server.respond = lambda call: too_large if call.limit > 2000 else thinker("tags", "A person.")(call)
    assert ask(connect(concurrency=1), "a", "b") == [Reply("A person.")] * 2
    assert [call.body["max_tokens"] for call in server.calls[-2:]] == [150 + 1024] * 2


def test_a_local_model_that_thinks_gets_room_too():
    def write(prompt, limit):
        ending = thinker("closing tag", "Yes")(SimpleNamespace(limit=limit))
        return ending.text, ending.kind == "length"

    assert ask(local_model(write), "a", "b") == [Reply("Yes")] * 2


@pytest.mark.parametrize(
    ("provider", "effort", "sent"),
    [
        ("openai", "low", {"reasoning_effort": "low"}),
        ("anthropic", "low", {"output_config": {"effort": "low"}}),
        ("anthropic", "none", {"thinking": {"type": "disabled"}}),
    ],
)
def test_the_effort_is_sent_and_makes_another_model(server, provider, effort, sent):
    client = load_client(f"{provider}:m", reasoning_effort=effort)
    ask(client, "a")
    assert sent.items() <= server.calls[0].body.items()
    assert client.fingerprint != load_client(f"{provider}:m").fingerprint


@pytest.mark.parametrize(
    ("content", "reply"),
    [
        ([{"type": "text", "text": "A dog"}, {"type": "text", "text": " runs."}], Reply("A dog runs.")),
        ([{"type": "thinking", "thinking": [{"type": "text", "text": "A cat?"}]}, "A dog."], Reply("A dog.")),
        ([{"type": "refusal", "refusal": "No."}], Reply("No.", Status.REFUSED)),
        ([], Reply("", Status.EMPTY)),
    ],
)
def test_content_may_be_a_list_of_parts(server, content, reply):
    server.respond = lambda call: Ending("stop", content)
    assert ask(load_client("openai:m"), "a") == [reply]


def test_the_bar_moves_with_each_picture_and_token_of_a_batch(tiny_model_dir, monkeypatch):
    seen, update = [], progress.tqdm.update
    client = load_client(tiny_model_dir)
    monkeypatch.setattr(progress.tqdm, "update", lambda bar, step: (update(bar, step), seen.append(bar.n)))
    ask_all(client, [Request(RED, ["a"]), Request(BLUE, ["a"])], 4, total=2, description="")
    assert sorted(set(seen)) == [0.5, 1, 1.25, 1.5, 1.75, 2]


def test_the_bars_clock_runs_while_a_service_is_silent(server, connect, monkeypatch):
    ticks = threading.Semaphore(0)
    monkeypatch.setattr(progress, "REFRESH_SECONDS", 0.001)
    monkeypatch.setattr(progress.tqdm, "refresh", lambda bar, **options: ticks.release())
    server.respond = lambda call: "Moved." if all(ticks.acquire(timeout=20) for _ in range(5)) else "Stood still."
    assert ask_all(connect(), [Request(RED, ["a"])], 9, total=1, description="") == [[Reply("Moved.")]]
