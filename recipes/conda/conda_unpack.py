"""Unpacks one conda-forge package, without its dependencies: conda_unpack.py SPEC FOLDER."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Channel, ChannelConfig, Client, Gateway  # type: ignore[import-not-found]
from rattler.package_streaming import download_and_extract  # type: ignore[import-not-found]


async def unpack(spec: str, folder: Path) -> None:
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS")
    channel = Channel("conda-forge", ChannelConfig(mirror) if mirror else ChannelConfig())
    found = await Gateway().query([channel], ["linux-64", "noarch"], [spec], recursive=False)
    records = [record for group in found for record in group]
    if len(records) != 1:
        sys.exit(f"`{spec}` matches {len(records)} packages; name one version and one build")
    await download_and_extract(Client(), records[0].url, folder, records[0].sha256)


if __name__ == "__main__":
    asyncio.run(unpack(sys.argv[1], Path(sys.argv[2]).resolve()))
    # Rattler's own threads are still alive, and an orderly exit of Python can crash under them.
    os._exit(0)
