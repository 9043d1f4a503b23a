"""A noisy backend with only the six members, kept in a JSON file."""

import json
import os
from pathlib import Path

print("loading tiny")
os.write(1, b"straight to the descriptor\n" * bool(os.environ.get("TINY_IS_RUDE")))


class Tiny:
    name = "tiny"
    capabilities = ("text",)

    async def initialize(self):
        print("starting tiny")
        self.file = Path.home() / "tiny.json"
        self.notes = json.loads(self.file.read_text()) if self.file.exists() else []

    async def shutdown(self):
        print("stopping tiny")

    async def store_memory(self, content, metadata):
        if content == "fail":
            raise OSError("the disk is on fire")
        self.notes.append({"id": str(len(self.notes)), "content": content, "metadata": metadata})
        self.file.write_text(json.dumps(self.notes))
        return self.notes[-1]["id"]

    async def retrieve_memory(self, query, limit=10):
        return [note for note in self.notes if query in note["content"]][:limit]
