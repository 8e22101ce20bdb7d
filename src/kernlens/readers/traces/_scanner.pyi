def scan(
    text: bytes, texts: tuple[bytes, ...], numbers: tuple[bytes, ...], untimed: str, /
) -> tuple[int, int, bytes, bytes]:
    """Take the events at the start of `text`, each with the comma after it.

    Complete events are of one kind if their category, name, process, thread and the arguments
    named in `texts` are the same. Those of the `untimed` phases are only counted.

    Return the bytes used, the number of events, a JSON list with the first event of each kind, and
    a table of doubles. Its rows are a complete event's kind, `ts`, `dur` and the arguments named
    in `numbers`, which are NaN where absent.
    """
