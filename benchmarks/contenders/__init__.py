"""One file a library. `await prepare(steps, url, store)` gives a function that runs one turn.

The model is scripted unless `url` is given. A turn gives its answer and its tools' results.
"""
