"""Other memory servers, and how to call them. `install.sh FOLDER` installs them."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from mcp import StdioServerParameters

Call = tuple[str, dict[str, Any]]
"""A tool's name and its arguments."""

_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_QUIET = {"DO_NOT_TRACK": "1", "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
# Several peers report usage or update themselves unless they have no network.
_OFFLINE = ("unshare", "--net", "--map-root-user")
# For a peer with a server of its own. PostgreSQL refuses to run as root, and must end with the peer.
_LOOPBACK = ("sh", "-c", 'ip link set lo up && exec unshare --map-user=1000 --pid --mount-proc --kill-child "$@"', "sh")


class Peer(NamedTuple):
    version: str
    command: Sequence[str]
    """In the command and the settings, `{home}` is the peer's folder and `{data}` a folder for one store."""
    settings: Mapping[str, str]
    store: Callable[[str, str], Call]
    """Takes a text, and a name for it of the form `m123`."""
    search: Callable[[str, int], Call]
    found: str
    """A pattern for each result's name in the reply to a search."""
    assigned: str | None = None
    """A pattern for the id in the reply to a save, where results are known by that and not by our name."""
    settle: Sequence[str] = ()
    """A command that finishes background indexing."""
    knows_time: bool = False
    """Whether its tools take `created_at` and `today`."""

    def store_dated(self, text: str, name: str, created_at: str) -> Call:
        """A peer that takes no time with a memory gets the date in the text, where it can search it."""
        if self.knows_time:
            tool, arguments = self.store(text, name)
            return tool, arguments | {"created_at": created_at}
        day = datetime.fromisoformat(created_at)
        return self.store(f"{text} ({day.day} {day:%B %Y})", name)

    def search_on(self, query: str, limit: int, today: str) -> Call:
        tool, arguments = self.search(query, limit)
        return tool, arguments | ({"today": today} if self.knows_time else {})

    def launch(self, home: Path, data: Path, command: Sequence[str] = ()) -> StdioServerParameters:
        places = {"home": home, "data": data}
        settings = {name: value.format(**places) for name, value in self.settings.items()}
        environment = {"PATH": os.environ["PATH"], "HOME": str(home / "home"), "LANG": "C.UTF-8", **_QUIET, **settings}
        arguments = [*_OFFLINE[1:], *(part.format(**places) for part in command or self.command)]
        return StdioServerParameters(command=_OFFLINE[0], args=arguments, env=environment, cwd=data)

    def finish_indexing(self, home: Path, data: Path) -> None:
        if self.settle:
            run = self.launch(home, data, self.settle)
            subprocess.run([run.command, *run.args], env=run.env, cwd=data, check=True, capture_output=True)

    def name_of(self, name: str, reply: str) -> str:
        """What searches will call the memory that was just saved."""
        return re.findall(self.assigned, reply)[0] if self.assigned else name

    def names_in(self, reply: str) -> list[str]:
        return list(dict.fromkeys(re.findall(self.found, reply)))


def _field(key: str, value: str = r"m\d+") -> str:
    return rf'{json.dumps(key)}:\s*"({value})"'


PEERS = {
    "hindsight": Peer(
        "1.2.0",
        [*_LOOPBACK, "{home}/venv/bin/python", str(Path(__file__).with_name("hindsight_server.py"))],
        {
            # Its PostgreSQL keeps its files under the home folder.
            "HOME": "{data}",
            "HINDSIGHT_API_LLM_PROVIDER": "none",
            "HINDSIGHT_API_EMBEDDINGS_PROVIDER": "onnx",
            "HINDSIGHT_API_EMBEDDINGS_ONNX_MODEL_PATH": "{home}/embedder/onnx/model.onnx",
            "HINDSIGHT_API_EMBEDDINGS_ONNX_TOKENIZER_NAME_OR_PATH": "{home}/embedder",
            "HINDSIGHT_API_EMBEDDINGS_ONNX_QUERY_PREFIX": "",
            "HINDSIGHT_API_EMBEDDINGS_ONNX_PASSAGE_PREFIX": "",
            "HINDSIGHT_API_RERANKER_LOCAL_MODEL": "{home}/reranker",
            "HINDSIGHT_API_RECALL_MAX_QUERY_TOKENS": "5000",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        },
        lambda text, name: ("add", {"text": text, "name": name}),
        lambda query, limit: ("search", {"query": query, "limit": limit}),
        found=_field("name"),
        knows_time=True,
    ),
    "mem0": Peer(
        "2.2.1",
        ["{home}/venv/bin/python", str(Path(__file__).with_name("mem0_server.py")), "{data}"],
        {"MEM0_DIR": "{data}", "MEM0_TELEMETRY": "False", "FASTEMBED_CACHE_PATH": "{home}/fastembed"},
        lambda text, name: ("add", {"text": text}),
        lambda query, limit: ("search", {"query": query, "limit": limit}),
        found=_field("id", "[0-9a-f-]{36}"),
        assigned=_field("id", "[0-9a-f-]{36}"),
    ),
    "mempalace": Peer(
        "3.11.0",
        ["{home}/venv/bin/mempalace-mcp"],
        {
            "ANONYMIZED_TELEMETRY": "False",
            "MEMPALACE_CONFIG_DIR": "{data}/config",
            "MEMPALACE_EMBEDDING_DEVICE": "cpu",
            "MEMPALACE_EMBEDDING_MODEL": "minilm",
            "MEMPALACE_HUB_FORWARD": "0",
            "MEMPALACE_PALACE_PATH": "{data}/palace",
        },
        lambda text, name: (
            "mempalace_add_drawer",
            {"wing": "bench", "room": "general", "content": text, "source_file": name},
        ),
        lambda query, limit: ("mempalace_search", {"query": query, "limit": limit, "candidate_strategy": "union"}),
        found=_field("source_file"),
    ),
    "mcp-memory-service": Peer(
        "12.4.0",
        ["{home}/venv/bin/memory", "server"],
        {
            "MCP_MEMORY_ALLOW_HASH_EMBEDDINGS": "0",
            "MCP_MEMORY_BACKUPS_PATH": "{data}/backups",
            "MCP_MEMORY_BASE_DIR": "{data}",
            "MCP_MEMORY_OFFLINE": "1",
            "MCP_MEMORY_ONNX_ALLOW_DOWNLOAD": "0",
            "MCP_MEMORY_SQLITE_PATH": "{data}/memory.db",
            "MCP_MEMORY_STORAGE_BACKEND": "sqlite_vec",
            "MCP_MEMORY_USE_ONNX": "1",
            # Its deduplication would refuse some of the memories.
            **{
                f"MCP_{part}_ENABLED": "false" for part in ("BACKUP", "CONSOLIDATION", "HTTP", "MDNS", "SEMANTIC_DEDUP")
            },
        },
        lambda text, name: ("memory_store", {"content": text}),
        lambda query, limit: ("memory_search", {"query": query, "limit": limit, "mode": "hybrid"}),
        found="Hash: ([0-9a-f]{64})",
        assigned="[0-9a-f]{64}",
    ),
    "basic-memory": Peer(
        "0.24.1",
        ["{home}/venv/bin/basic-memory", "mcp"],
        {
            "BASIC_MEMORY_AUTO_UPDATE": "false",
            "BASIC_MEMORY_CLOUD_PROMO_OPT_OUT": "true",
            "BASIC_MEMORY_CONFIG_DIR": "{data}/config",
            "BASIC_MEMORY_FORCE_LOCAL": "true",
            "BASIC_MEMORY_HOME": "{data}/notes",
            "BASIC_MEMORY_LOGFIRE_ENABLED": "false",
            "BASIC_MEMORY_NO_PROMOS": "1",
            "BASIC_MEMORY_SEMANTIC_EMBEDDING_CACHE_DIR": "{home}/fastembed",
            "BASIC_MEMORY_SEMANTIC_EMBEDDING_MODEL": _MINILM,
            "BASIC_MEMORY_SEMANTIC_MIN_SIMILARITY": "0",
            "BASIC_MEMORY_SEMANTIC_SEARCH_ENABLED": "true",
            "FASTMCP_CHECK_FOR_UPDATES": "off",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        },
        lambda text, name: ("write_note", {"title": name, "content": text, "directory": "m"}),
        lambda query, limit: (
            "search_notes",
            {"query": query, "page_size": limit, "search_type": "hybrid", "output_format": "json"},
        ),
        found=_field("title"),
        settle=["{home}/venv/bin/basic-memory", "reindex"],
    ),
    "server-memory": Peer(
        "2026.8.31",
        ["node", "{home}/node_modules/@modelcontextprotocol/server-memory/dist/index.js"],
        {"MEMORY_FILE_PATH": "{data}/memory.jsonl"},
        lambda text, name: (
            "create_entities",
            {"entities": [{"name": name, "entityType": "memory", "observations": [text]}]},
        ),
        lambda query, limit: ("search_nodes", {"query": query}),
        found=_field("name"),
    ),
}
