"""4-bit weights in groups. They are made as the 8-bit ones are."""

from dataclasses import replace
from functools import partial

from webui.export.formats import fp8

FORMAT = replace(
    fp8.FORMAT,
    name="int4",
    order=40,
    write=partial(fp8.write_compressed, "W4A16"),
    finer=lambda quant: {"format": fp8.FORMAT.name},
)
