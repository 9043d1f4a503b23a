"""Signals that help in a chat must not bury a plain match in an agent's notes. The set is model-labelled."""

from hanzo_recall.recall.search import search
from hanzo_recall.recall.selection import select

# Each thread is a working session. Each note has the queries that it should answer first.
SESSIONS = {
    "auth": {
        "Why does refreshToken return 401?": ["refreshToken", "Why does refreshToken return 401?"],
        "I looked for an hour, and my guess is that we let the clocks of the two hosts drift too far apart": [],
        "JWT_LEEWAY=30": ["JWT_LEEWAY", "jwt leeway"],
        "We agreed that I will write up what we learned about sessions and tokens for the team next week": [],
        "Sessions live in Redis for 14 days": ["how long do sessions live?"],
        "Redis is also our queue, our rate limiter and the place where we keep feature flags": [],
        "Raised the Redis timeout to 5 s": ["redis timeout", "timeout for Redis"],
    },
    "build": {
        "Is ZX-4417 fixed?": ["ZX-4417"],
        "Yes, I shipped the fix on Monday, and we have seen no more reports from customers since then": [],
        "ZX-4471 tracks the slow linker": ["ZX-4471", "slow linker"],
        "Run tests with `pytest -n auto`": ["how do I run the tests?", "pytest"],
        "Tests that we run at night use my old staging cluster, and I want to move them some day": [],
        "error TS2345 in src/api/client.ts": ["TS2345", "src/api/client.ts", "client.ts"],
        "The client for the api is generated, so we never edit anything under src by hand": [
            "can I edit the api client?"
        ],
        "Use pnpm, never npm": ["pnpm", "npm or pnpm?"],
        "Type errors fail the build": ["type error"],
    },
    "data": {
        "getUserById returns None for deleted users": ["getUserById", "get_user_by_id"],
        "To get a user by email or by id we go through the repository, which I added for our admin page": [],
        "getUserByEmail is case-sensitive": ["getUserByEmail"],
        "Should we drop legacy_orders?": ["legacy_orders"],
        "Not yet: I found that our finance export still reads it every month, so we keep it for now": [],
        "Migration 0042 locks the invoices table": ["0042", "which migration locks a table?"],
        "Invoices are rounded half to even": ["how are invoices rounded?"],
        "Staging listens on port 8082": ["8082", "staging port", "which port is staging on?"],
        "Revert a3f9c1e if checkout hangs": ["a3f9c1e", "checkout hangs"],
    },
}
LABELS = {query: note for notes in SESSIONS.values() for note, queries in notes.items() for query in queries}
OFF_TOPIC = [
    "Write a haiku about the sea for my team",
    "Rename this variable and run the formatter",
    "What is the capital of Peru?",
    "Add a dark theme to the admin page and make the table headers sticky when the user scrolls",
    "thanks, that works now",
    "Explain how a hash table handles collisions",
]


async def test_each_query_finds_its_note_first_and_no_other_prompt_is_confident(either):
    for thread, notes in SESSIONS.items():
        await either.add(*notes, thread=thread)
    store = await either.service.store()
    best = {
        query: await search(store, either.service.meaning, [query], select(None), 10) for query in [*LABELS, *OFF_TOPIC]
    }
    assert {query: best[query][0].memory["content"] for query in LABELS} == LABELS
    assert [query for query in LABELS if best[query][0].confidence < 0.5] == []
    assert [query for query in OFF_TOPIC if any(each.confidence >= 0.5 for each in best[query])] == []
