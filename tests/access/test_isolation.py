"""Two tokens share a team scope. Nothing that one does in secret may change any answer that the other gets.

Each run plays one script in two stores. They differ only in the owner's secrets, so the other token's
replies, errors included, must be the same in both.
"""

import json
import random
import re
from contextlib import suppress

import pytest

from hanzo_recall import MemoryService, PluginConfig, RecallError
from hanzo_recall.access import tokens
from hanzo_recall.model import labels, times
from hanzo_recall.model.record import Filter
from hanzo_recall.transfer.exporting import export_lines
from hanzo_recall.web.preview import briefing

WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord", "图书馆"]
START = times.to_micros("2027-01-01T00:00:00+00:00")
STEP = 1_800 * times.SECOND
STEPS = 320


class World:
    def __init__(self, service, owner, other, *, secrets):
        self.service, self.secrets = service, secrets
        self.owner, self.other = owner.view(service), other.view(service)
        self.private = owner.grants.private
        self.seen, self.hidden = [], []

    async def act_as_owner(self, rng, step):
        """Each act leaves the same things in the team's scopes in both worlds."""
        owner, text, secret = self.owner, phrase(rng), phrase(rng)
        scope, act = (
            rng.choice(["team/open", "team/notices"]),
            rng.choice(["keep", "share", "publish", "withdraw", "link", "replace"]),
        )
        target = self.pick(rng, self.seen)
        if act == "keep" and self.secrets:
            kept = (await owner.remember(secret, tags=[secret], thread=rng.choice(["chat", None])))["id"]
            self.hidden.append(kept)
            await owner.update(kept, links=[target])
        elif act == "share":
            await owner.remember(text, scope=scope, thread=rng.choice(["chat", None]))
        elif act == "publish":
            draft = (await owner.remember(f"draft {step}"))["id"]
            await owner.update(draft, content=f"{secret if self.secrets else 'dull'} {step}", tags=[secret])
            await owner.update(draft, content=text, scope=scope, tags=[])
        elif act == "withdraw" and self.secrets:
            self.hidden.append((await owner.remember(f"{text} {step}", scope=scope))["id"])
            await owner.update(self.hidden[-1], scope="private")
        elif act == "link":
            self.hidden.append((await owner.remember(f"{secret} {step}"))["id"])
            await owner.update(target, tags=[f"step{step}"], links=self.hidden[-1:] if self.secrets else [])
        elif act == "replace":
            self.hidden.append((await owner.remember(f"{secret} {step}", supersedes=[target]))["id"])
            if not self.secrets:
                await owner.forget(self.hidden[-1:], purge=True)

    async def probe(self, rng, hidden):
        other, text = self.other, phrase(rng)
        scope = rng.choice([None, None, "team/open", "team/open", "team/notices", "global", self.private])
        scopes = rng.choice([None, "*", "*", "private/*", "team/*", self.private])
        one, two = (self.pick(rng, self.seen if rng.random() < 0.7 else hidden) for _ in range(2))
        as_of = times.to_text(rng.randrange(START, times.now() + 1))

        state = rng.choice(["live", "live", "superseded", "forgotten"])

        async def edit_many_and_undo():
            action = rng.choice(["forget", "restore", "tag", "move"])
            done = await other.edit_many([one, two], action, tags=["bulk"], to=scope or "private")
            return [done, await other.undo(rng.choice([done["undo"], as_of]))]

        async def export():
            return [json.loads(line) async for line in export_lines(other, scope=scopes)]

        calls = [
            lambda: other.remember(text, scope=scope, thread=rng.choice(["chat", None])),
            lambda: other.remember(text, scope=scope, supersedes=[one]),
            lambda: other.recall(text, scope=scopes, explain=True),
            lambda: other.recall(text, scope=scopes, explain=True, as_of=as_of),
            lambda: other.recall(scope=scopes, as_of=as_of),
            lambda: other.recall(scope=scopes, limit=5, forgotten=rng.random() < 0.3),
            lambda: other.get(one),
            lambda: other.update(one, content=text),
            lambda: other.update(one, links=rng.choice([[], [two]])),
            lambda: other.update(one, scope=scope or "private"),
            lambda: other.forget([one], purge=rng.random() < 0.3),
            lambda: other.restore([one, two]),
            lambda: other.clear(rng.choice(["private/*", self.private]), purge=True),
            lambda: other.overview(scope=scopes),
            lambda: other.status(),
            lambda: other.backends(),
            lambda: other.search(text[:-2], scope=scopes, state=state),
            lambda: other.facets(rng.choice(["", text[:3]]), scope=scopes, state=state, edges=["2020-01-01", as_of]),
            lambda: other.matching(scope=scopes, state=state),
            lambda: other.inspect(one),
            lambda: other.thread(one),
            lambda: other.activity(scope=scopes, limit=rng.choice([1, 8])),
            lambda: other.pulse(),
            lambda: briefing(other, scope=scope),
            edit_many_and_undo,
            export,
        ]
        try:
            reply = await rng.choice(calls)()
        except RecallError as error:
            return type(error).__name__, str(error)
        shown = json.dumps(reply)
        self.seen += dict.fromkeys(each for each in re.findall(r"\b[0-9a-f]{16}\b", shown) if each not in self.seen)
        return "ok", shown

    async def private_records(self):
        return await (await self.service.store()).scan(Filter().having(labels.scope(self.private)), 1_000)

    @staticmethod
    def pick(rng, ids):
        place = rng.random()
        return ids[-1 - int(place**2 * len(ids))] if ids else "none"


def phrase(rng):
    return " ".join(rng.sample(WORDS, 2))


def service_at(path):
    return MemoryService(PluginConfig(backend_configs={"sqlite": {"path": str(path)}}, embedding={"enabled": False}))


@pytest.mark.parametrize("seed", range(6))
async def test_one_token_cannot_read_change_or_detect_the_others_memories(seed, tmp_path, monkeypatch):
    async with service_at(tmp_path / "a.db") as first, service_at(tmp_path / "b.db") as second:
        store = await first.store()
        monkeypatch.setattr(tokens.secrets, "token_bytes", random.Random(seed).randbytes)
        owner, _ = await tokens.create(store, "owner", write=["team/*"])
        other, _ = await tokens.create(store, "other", write=["team/open"], read=["team/notices"])
        secretive, plain = World(first, owner, other, secrets=True), World(second, owner, other, secrets=False)
        outcomes = set()
        for step in range(STEPS):
            monkeypatch.setattr(times, "now", lambda step=step: START + step * STEP)
            if random.Random(f"{seed} {step} turn").random() < 0.35:
                for world in secretive, plain:
                    with suppress(RecallError):
                        await world.act_as_owner(random.Random(f"{seed} {step}"), step)
                continue
            before = await secretive.private_records()
            replies = [await w.probe(random.Random(f"{seed} {step}"), secretive.hidden) for w in (secretive, plain)]
            assert replies[0] == replies[1], f"step {step}"
            assert await secretive.private_records() == before, f"step {step}"
            outcomes.add(replies[0][0])
        assert outcomes == {"ok", "NotFound", "Forbidden"}
        assert len(secretive.hidden) > 10
        assert set(secretive.seen).isdisjoint(secretive.hidden)
