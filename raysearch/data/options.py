"""Options for reading a file whose format cannot be detected."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

DecimalSeparator = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]


class ReadOptions(BaseModel):
    """Overrides for format detection. An error about an ambiguous file names the option to set."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    sheet: str | None = Field(
        default=None, description="The workbook's sheet, by name or number from 1."
    )
    encoding: str | None = Field(default=None, description="A text file's encoding, such as gbk.")
    decimal: DecimalSeparator | None = Field(
        default=None, description="The decimal mark in 1.234 or 1,234."
    )
    dates: DateOrder | None = Field(
        default=None, description="Whether 01/02/2024 is day or month first."
    )
    header: int | None = Field(
        default=None, ge=0, description="The row of column names; 0 for none."
    )


class DetectedFormat(ReadOptions):
    """The format detected in a training file, which is the fallback for prediction input."""

    converts_magnitudes: bool = False  # format 1 read a column of 3.5万 as 3.5


DEFAULT_READ_OPTIONS = ReadOptions()
