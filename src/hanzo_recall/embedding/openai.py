"""An embedder behind an OpenAI-compatible `/embeddings` endpoint, such as Ollama's or llama.cpp's."""

import asyncio
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx2

from hanzo_recall.addresses import public_address
from hanzo_recall.embedding.protocol import Downloading, Embedder, EmbeddingError, Rejected
from hanzo_recall.errors import ConfigError
from hanzo_recall.model.labels import digest

PAUSES = (0.2, 1.0)
"""Seconds before each retry."""

_LONGEST_PAUSE = 10
_RETRYABLE = {408, 429, 500, 502, 503, 504}
_BAD_TEXT = {400, 413, 422, 500}  # llama.cpp answers 500 to a text that is too long.


class OpenAIEmbedder(Embedder):
    """`url` is the API's base, such as `http://localhost:11434/v1`."""

    def __init__(
        self,
        url: str,
        model: str,
        api_key: str = "",
        query_prefix: str = "",
        document_prefix: str = "",
        dimensions: int | None = None,
        batch_size: int = 64,
        timeout: float = 30.0,
    ) -> None:
        try:
            address = urlsplit(url)
            self._url = httpx2.URL(address._replace(path=_endpoint(address.path)).geturl())
        except (ValueError, httpx2.InvalidURL):
            address = urlsplit("")
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ConfigError("embedding.url is not a web address. Write it like http://localhost:11434/v1.")
        if not ((api_key := api_key.strip()).isascii() and api_key.isprintable()):
            raise ConfigError("embedding.api_key holds a character that no key has. Copy the key again.")
        self.name = model
        # The rest of the address may hold a secret.
        self._place = f"The embedding endpoint at {public_address(address.netloc)}"
        self._secrets = [api_key, unquote(address.password or ""), *self._url.params.values()]
        self._prefixes = {True: query_prefix, False: document_prefix}
        self._fields = {"model": model, "encoding_format": "float"} | ({"dimensions": dimensions} if dimensions else {})
        self._accepted: dict[str, Any] | None = None
        """The form of `_fields` that the endpoint has answered."""
        self._batch_size, self._timeout = batch_size, timeout
        self._client = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {api_key}"} if api_key else None,
            timeout=None,
            # A proxy that the environment names must not see what is meant for this machine.
            trust_env=address.hostname not in ("localhost", "127.0.0.1", "::1"),
        )

    async def start(self, downloading: Downloading) -> str:
        return digest(repr(self._fields), self._prefixes[False])

    async def embed(self, texts: Sequence[str], *, query: bool) -> list[Any]:
        rows: list[Any] = []
        for at in range(0, len(texts), self._batch_size):
            response = await self._ask([self._prefixes[query] + text for text in texts[at : at + self._batch_size]])
            try:
                data = sorted(response.json()["data"], key=lambda item: item.get("index", 0))
                rows += [item["embedding"] for item in data]
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise EmbeddingError(f"{self._place} did not answer with embeddings. Check embedding.url.") from error
        return rows

    async def close(self) -> None:
        await self._client.aclose()

    async def _ask(self, texts: list[str]) -> httpx2.Response:
        """Some endpoints need `encoding_format`. Others, such as Voyage's, refuse it and answer in floats without."""
        fields = self._accepted or self._fields
        try:
            response = await self._post(fields | {"input": texts})
        except Rejected as refusal:
            if self._accepted:
                raise
            fields = {name: value for name, value in fields.items() if name != "encoding_format"}
            try:
                response = await self._post(fields | {"input": texts})
            except Rejected as other:
                # Report the refusal that is about something else.
                raise (refusal if "encoding_format" in str(other) else other) from None
        self._accepted = fields
        return response

    async def _post(self, body: dict[str, Any]) -> httpx2.Response:
        for pause in PAUSES:
            try:
                response = await self._send(body)
            except EmbeddingError:
                await asyncio.sleep(pause)
                continue
            if response.status_code not in _RETRYABLE:
                return self._checked(response)
            asked = response.headers.get("Retry-After", "")
            await asyncio.sleep(min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else pause)
        return self._checked(await self._send(body))

    async def _send(self, body: dict[str, Any]) -> httpx2.Response:
        try:
            async with asyncio.timeout(self._timeout):
                return await self._client.post(self._url, json=body)
        except (httpx2.HTTPError, TimeoutError) as error:
            cause = type(error).__name__
            raise EmbeddingError(f"{self._place} did not answer ({cause}). Start it, or check embedding.url.") from None

    def _checked(self, response: httpx2.Response) -> httpx2.Response:
        if response.is_success:
            return response
        answered = f"{self._place} answered {response.status_code}"
        # These answers tend to quote part of the key.
        if response.status_code in (401, 403):
            raise EmbeddingError(f"{answered}. Check embedding.api_key.")
        body = response.text
        for secret in filter(None, self._secrets):
            body = body.replace(secret, "***")
        kind = Rejected if response.status_code in _BAD_TEXT else EmbeddingError
        raise kind(f"{answered}: {' '.join(body[:200].split())}. Check embedding.url and embedding.model.")


def _endpoint(path: str) -> str:
    return (path.rstrip("/").removesuffix("/embeddings") or "/v1") + "/embeddings"
