"""Private: frozen structs, metadata, selectors, conditions, diffs and schemas. No I/O."""
