"""One file a library. `prepare(steps, url, store)` gives a function that runs one turn.

The model is scripted unless `url` is given. A turn gives its answer and its tools' results.
`prepare_plain` gives the library's blocking call, with a plain function as the tool.
"""
