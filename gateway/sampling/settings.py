"""The sampling settings that models.json and requests share, with their ranges."""

from pydantic import BaseModel, ConfigDict, Field


class Sampling(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)

    temperature: float = Field(default=1.0, ge=0, le=2)
    sampling_threshold: float = Field(default=0.0, ge=0, lt=1)
    top_k: int = Field(default=0, ge=-1, lt=2**31, description="0 and -1 keep every token.")
    top_p: float = Field(default=1.0, ge=0, le=1)
    min_p: float = Field(default=0.0, ge=0, le=1)
    repetition_penalty: float = Field(default=1.0, ge=0.01, le=100)
    frequency_penalty: float = Field(default=0.0, ge=-2, le=2)
    presence_penalty: float = Field(default=0.0, ge=-2, le=2)
