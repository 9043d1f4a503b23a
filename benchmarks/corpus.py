"""Made-up memories and questions, the same at every run: an agent's notes on code, and facts about daily life.

Words are drawn by Zipf's law from lists that end in a long tail of invented names, so that some terms are
in a tenth of the memories and most are rare, as in real text.
"""

import random
import re
from collections.abc import Iterator
from itertools import accumulate, islice, product

_SYLLABLES = (
    "ba be bo da di do fa fe ka ki ko la le li lo ma me mi mo na ne no pa po ra re ri ro sa si ta te to va vi zu"
)
_NAMES = ["".join(parts) for parts in product(_SYLLABLES.split(), repeat=3)]
random.Random(0).shuffle(_NAMES)


def _list(text: str) -> list[str]:
    return [word.replace("_", " ") for word in text.split()]


_WORDS = {
    "part": _list(
        "service database cache queue worker gateway client server pipeline parser scheduler index dashboard"
        " migration endpoint cluster container library compiler proxy webhook bucket schema router crawler"
        " exporter renderer uploader linter bundler daemon replica sidecar session ledger catalog inbox"
    ),
    "area": _list(
        "billing search login checkout payments reporting email export import upload analytics admin mobile"
        " onboarding shipping inventory pricing messaging audit backup metrics profile calendar invoice"
        " permissions translation notification subscription recommendation moderation"
    ),
    "tool": _list(
        "PostgreSQL Redis Docker Kubernetes Terraform pytest React TypeScript Kafka nginx SQLite Grafana Rust"
        " Django FastAPI webpack GraphQL Celery Ansible Prometheus Elasticsearch RabbitMQ Playwright Bazel"
    ),
    "fault": _list(
        "times_out crashes leaks_memory returns_stale_data deadlocks drops_messages runs_slowly fails_silently"
        " retries_forever double_counts loses_precision rejects_valid_tokens skips_rows hangs_at_exit"
    ),
    "cause": _list(
        "the_pool_is_full the_clock_drifts a_certificate_expires the_disk_fills_up two_jobs_overlap"
        " the_input_is_empty a_header_is_missing the_locale_changes traffic_peaks the_network_flaps"
        " an_old_client_connects the_config_reloads a_deploy_is_under_way the_timezone_is_not_UTC"
    ),
    "fix": _list(
        "raising_the_timeout adding_an_index pinning_the_version batching_the_writes adding_a_lock"
        " clearing_the_cache rotating_the_key streaming_the_reply splitting_the_job escaping_the_input"
        " retrying_with_backoff reverting_the_change warming_the_pool moving_it_to_a_thread"
    ),
    "verb": _list("get load save parse build sync fetch render check merge send find update delete create resolve"),
    "hobby": _list(
        "painting hiking cooking running reading camping gardening swimming yoga photography dancing writing"
        " pottery chess cycling baking fishing surfing knitting basketball guitar piano volunteering climbing"
        " video_games board_games meditation skiing sailing singing woodworking birdwatching"
    ),
    "thing": _list(
        "dog book car house job movie project trip class game cat recipe concert bike camera garden shop"
        " tournament painting apartment song letter necklace laptop business festival workshop charity puppy"
        " novel studio road_trip screenplay support_group marathon turtle cake photo award"
    ),
    "place": _list(
        "the_park the_beach the_city the_lake the_gym school the_library the_mountains a_cafe the_museum"
        " Paris Tokyo Boston Rome Chicago London Canada Brazil Lisbon Oslo Seoul Cairo Sydney Denver"
    ),
    "kin": _list("friend family mother sister brother partner kids father neighbour colleague cousin mentor"),
    "mood": _list("happy excited proud grateful calm nervous inspired tired hopeful stressed curious lonely"),
    "did": _list("started finished bought found shared planned visited joined won lost made sold adopted fixed"),
    "day": _list("Monday Tuesday Wednesday Thursday Friday Saturday Sunday"),
    "project": _NAMES[:20_000],
    "who": [name.title() for name in _NAMES[20_000:26_000]],
    "word": _NAMES[26_000:],
}
_ODDS = {kind: list(accumulate(1 / (rank + 2) for rank in range(len(words)))) for kind, words in _WORDS.items()}

# Each pair is a memory and a question that it answers.
_FORMS = [
    (
        "The {project} {area} {part} {fault} when {cause}; we fixed it by {fix} in ticket OPS-{n}.",
        "Why does the {area} {part} of {project} go wrong, and how was it fixed?",
    ),
    (
        "{who} decided that {project} will use {tool} for the {area} {part}, because the old one {fault}.",
        "What did {who} choose for {area} in {project}?",
    ),
    (
        "In {project}, {verb}_{word} in src/{area}/{part}.py must run before the {tool} step, or it {fault}.",
        "When must {verb}_{word} run?",
    ),
    (
        "The staging {part} for {project} {area} listens on port {n} and is deployed every {day} with {tool}.",
        "Which port does the {project} staging {part} listen on?",
    ),
    (
        "{who} reviews all changes to the {area} {part} of {project}, and prefers {fix} to a rewrite in {tool}.",
        "Who reviews {area} changes in {project}?",
    ),
    (
        "{who} {did} a {thing} with their {kin} in {place} last {day} and felt {mood} about {word}.",
        "How did {who} feel about the {thing}?",
    ),
    (
        "{who} has loved {hobby} for {few} years, and says that it keeps them {mood} after work on {project}.",
        "How long has {who} been into {hobby}?",
    ),
    (
        "{who} is planning a {thing} called {word} near {place}, and wants their {kin} to try {hobby} there.",
        "What is {who} planning near {place}?",
    ),
]
_SLOTS = [[slot for slot in re.findall(r"{(\w+)}", memory) if slot in _WORDS] for memory, _ in _FORMS]


def _pairs(seed: int) -> Iterator[tuple[str, str]]:
    rng, seen = random.Random(seed), set()
    while True:
        form = rng.randrange(len(_FORMS))
        words = {slot: rng.choices(_WORDS[slot], cum_weights=_ODDS[slot])[0] for slot in _SLOTS[form]}
        memory, question = (
            t.format(n=rng.randrange(1024, 65536), few=rng.randrange(2, 30), **words) for t in _FORMS[form]
        )
        if hash(memory) not in seen:
            seen.add(hash(memory))
            yield memory, question


def memories(count: int, seed: int = 0) -> Iterator[str]:
    """Distinct memories. A shorter run is the start of a longer one."""
    return (memory for memory, _ in islice(_pairs(seed), count))


def questions(count: int, among: int = 1_000, seed: int = 0) -> list[str]:
    """Questions about memories spread over the first `among`."""
    step = max(among // count, 1)
    return [question for _, question in islice(_pairs(seed), 0, step * count, step)]
