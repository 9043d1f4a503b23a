"""The `embedding` section of the config."""

from pydantic import BaseModel, ConfigDict


class EmbeddingConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, hide_input_in_errors=True)

    enabled: bool = True
