"""The live page at /ui: static files, and the JSON that they ask for once a second while someone looks.

Nothing is recorded for the page. Its answers are worked out in the server's threads, from copies of the
runtime's containers, so a long list does not hold up the event loop.
"""
