"""Keeps a large store small. Objects of one kind are so alike that each packs well against a few others.

A packed entry holds its decoded model only while it is among the last ones decoded. A small store is left
alone, so that it pays nothing.
"""

import threading
from collections import deque

from setpoint._client.entry import Entry

LARGE_OBJECTS, LARGE_BYTES = 64, 512 << 10  # a store is packed once it has both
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
        self._lock, self._recent = threading.Lock(), recent

    def unpack(self, packed: bytes) -> bytes:
        with self._lock:
            return self._decompress(packed)

    def note_decoded(self, entry: Entry) -> None:
        self._recent.add(entry)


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
        self._samples: list[bytes] = []
        self._lost, self._most_lost = 0, _FIRST_RENEWAL_BYTES

    @property
    def is_in_use(self) -> bool:
        return self._dictionary is not None

    def add(self, entry: Entry, among: int) -> None:
        """Packs it with the next batch. `among` is the number of objects in its store or list."""
        if among >= LARGE_OBJECTS and among * entry.size >= LARGE_BYTES and type(entry.stored) is bytes:
            self._batch.append(entry)
            self._batch_bytes += entry.size
            if self._batch_bytes >= _BATCH_BYTES:
                self.flush()

    def flush(self) -> None:
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        for entry in batch:
            if isinstance(entry.stored, bytes):
                self._pack(entry, entry.stored)

    def _pack(self, entry: Entry, raw: bytes) -> None:
        if self._dictionary is None or self._lost > self._most_lost:
            self._renew(self._samples or [raw[:_SAMPLE_BYTES]])
        assert self._dictionary is not None
        packed = self._compress(raw)
        if len(packed) > len(raw) // 8:
            self._lost += min(len(packed), _SAMPLE_BYTES)
            self._samples = [*self._samples[1 - _SAMPLES :], raw[:_SAMPLE_BYTES]]
        # Copied, because the result keeps all the room that it might have needed.
        entry.stored = self._dictionary, bytes(memoryview(packed))
        if entry.decoded is not None:
            self._recent.add(entry)

    def _renew(self, samples: list[bytes]) -> None:
        import zstandard

        self._dictionary = _Dictionary(b"".join(samples), self._recent)
        self._dictionary.data.precompute_compress(level=-1)
        self._compress = zstandard.ZstdCompressor(level=-1, dict_data=self._dictionary.data).compress
        self._samples, self._lost, self._most_lost = [], 0, 2 * self._most_lost

    def __del__(self) -> None:
        self._recent.close()  # they and their dictionary refer to each other, unseen by the collector
