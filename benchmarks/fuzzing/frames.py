"""Checks that a frame that is whole is read, none is made up, and the rest is named as damage."""

import io
from pathlib import Path
from random import Random

from benchmarks.fuzzing import mutations
from wakeline.events import frames


def case(random: Random, _: Path) -> None:
    sizes = random.choices((0, 5, 300, 150_000), (10, 10, 10, 1), k=random.randint(1, 6))
    texts = [
        b"%d %s\n" % (n, random.randbytes(size).hex().encode()) for n, size in enumerate(sizes)
    ]
    packed = [frames.compressor().compress(text) for text in texts]
    data = b"".join(packed)
    if random.random() < 0.5:
        data = mutations.flipped(random, data)
    else:
        data = mutations.spliced(random, data, (frames.MAGIC, bytes(9), b"\xff" * 4, b"\n"))
    parts = list(frames.walk(io.BytesIO(data)))
    whole = [part for part in parts if isinstance(part, frames.Frame) and not part.torn]
    named = any(isinstance(part, frames.Damage) for part in parts)
    assert named or sum(f.end - f.offset for f in whole) == len(data), "bytes were passed over"
    assert named or all(frame.data in texts for frame in whole), "a frame was made up"
    read = {frame.data for frame in whole}
    for text, frame in zip(texts, packed, strict=True):
        assert frame not in data or text in read, f"the whole frame {text[:1]!r} was dropped"
