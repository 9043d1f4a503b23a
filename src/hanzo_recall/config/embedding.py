"""The `embedding` section of the config."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class EmbeddingConfig(BaseModel):
    """The fields after `embedder` go to that plugin's constructor, if they are set."""

    model_config = ConfigDict(extra="forbid", defer_build=True, hide_input_in_errors=True)

    enabled: bool = True
    embedder: str | None = None
    """By default `openai` if there is a `url`, and otherwise `onnx`."""

    model: str | None = Field(default=None, min_length=1)
    query_prefix: str | None = None
    document_prefix: str | None = None

    file: str | None = Field(default=None, min_length=1)
    pooling: Literal["mean", "cls", "last", "max"] | None = None
    window: int | None = Field(default=None, ge=16, le=32_768)
    threads: int | None = Field(default=None, ge=1, le=256)

    url: str | None = Field(default=None, repr=False)
    api_key: str | None = Field(default=None, repr=False)
    dimensions: int | None = Field(default=None, ge=1)
    batch_size: int | None = Field(default=None, ge=1, le=2_048)
    timeout: float | None = Field(default=None, gt=0)

    options: dict[str, Any] = Field(default={}, repr=False)
    """Further arguments, for an embedder from another package."""

    @property
    def plugin(self) -> str:
        return self.embedder or ("openai" if self.url else "onnx")

    def arguments(self) -> dict[str, Any]:
        return self.model_dump(exclude={"enabled", "embedder", "options"}, exclude_none=True) | self.options
