"""Keeps a large store small. Objects of one kind are so alike that each packs well against a few others.

A packed entry holds its decoded model only while it is among the last ones decoded. A small store is left
alone, so that it pays nothing.
"""

import threading
from collections import deque
from collections.abc import Iterable

from setpoint._client.entry import SMALL_BYTES, Entry

LARGE_OBJECTS, LARGE_BYTES = 64, 512 << 10  # a store is packed once it has both
# Up to this size a list's small objects are spared: each slows a start as a large one does, and saves less.
MANY_SMALL_BYTES = 8 << 20
DECODED_BYTES = 1 << 20  # of JSON, whose models are kept
_BATCH_BYTES = 192 << 10  # one object at a time would find the compressor's tables out of the CPU's cache
_FEWEST_DECODED = 8
_SAMPLES, _SAMPLE_BYTES = 6, 16 << 10
_FIRST_RENEWAL_BYTES = 128 << 10


class _RecentlyDecoded:
    def __init__(self) -> None:
        self._entries: deque[Entry] = deque()
        self._bytes = 0

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._bytes += entry.size
        while self._bytes > DECODED_BYTES and len(self._entries) > _FEWEST_DECODED:
            oldest = self._entries.popleft()
            oldest.decoded, self._bytes = None, self._bytes - oldest.size

    def close(self) -> None:
        self._entries = deque(maxlen=0)


class _Dictionary:
    """Lives as long as an entry that was packed with it. Any thread may unpack."""

    def __init__(self, content: bytes, recent: _RecentlyDecoded) -> None:
        import zstandard

        self.data = zstandard.ZstdCompressionDict(content, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
        self._decompress = zstandard.ZstdDecompressor(dict_data=self.data).decompress
        self._lock, self.note_decoded = threading.Lock(), recent.add

    def unpack(self, packed: bytes) -> bytes:
        with self._lock:
            return self._decompress(packed)


class Packer:
    """Packs one store's entries.

    Objects that pack badly become the samples of the next dictionary. Each dictionary must lose twice as much
    as the one before it to be replaced, so there are only ever a few.
    """

    def __init__(self) -> None:
        self._recent = _RecentlyDecoded()
        self._dictionary: _Dictionary | None = None
        self._batch: list[Entry] = []
        self._batch_bytes = 0
        self._samples: deque[bytes] = deque(maxlen=_SAMPLES)
        self._lost, self._most_lost = 0, _FIRST_RENEWAL_BYTES

    @property
    def is_in_use(self) -> bool:
        return self._dictionary is not None

    def add(self, entries: Iterable[Entry], among: int, spare_small: bool) -> None:
        """Packs them with the next batch. `among` is the number of objects in their store or list."""
        if among < LARGE_OBJECTS:
            return
        least = LARGE_BYTES // among
        if spare_small:
            least = max(least, min(MANY_SMALL_BYTES // among, SMALL_BYTES))
        for entry in entries:
            if entry.size >= least and type(entry.stored) is bytes:
                self._batch.append(entry)
                self._batch_bytes += entry.size
                if self._batch_bytes >= _BATCH_BYTES:
                    self.flush()

    def flush(self) -> None:
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        for entry in batch:
            if type(raw := entry.stored) is not bytes:
                continue
            if self._dictionary is None or self._lost > self._most_lost:
                self._dictionary = self._renewed(self._samples or [raw[:_SAMPLE_BYTES]])
            packed = self._compress(raw)
            if len(packed) > entry.size // 8:
                self._lost += min(len(packed), _SAMPLE_BYTES)
                self._samples.append(raw[:_SAMPLE_BYTES])
            # Copied, because the result keeps all the room that it might have needed.
            entry.stored = self._dictionary, memoryview(packed).tobytes()
            if entry.decoded is not None:
                self._recent.add(entry)

    def _renewed(self, samples: Iterable[bytes]) -> _Dictionary:
        import zstandard

        dictionary = _Dictionary(b"".join(samples), self._recent)
        dictionary.data.precompute_compress(level=-1)
        self._compress = zstandard.ZstdCompressor(level=-1, dict_data=dictionary.data).compress
        self._samples.clear()
        self._lost, self._most_lost = 0, 2 * self._most_lost
        return dictionary

    def __del__(self) -> None:
        self._recent.close()  # they and their dictionary refer to each other, unseen by the collector
