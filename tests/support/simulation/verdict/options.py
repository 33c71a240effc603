"""Final, exclusive and searchable tools, in subagents too."""

from .notes import request_for, steps_of

_STARTS_AFRESH = ("reset", "imported")


def a_final_result_is_the_answer(cluster, application):
    """That of the first such call of its reply. The model is not asked again."""
    for life in cluster.disk.lives:
        finals = {}  # by path: the ids of the latest reply's final calls, with any good result
        for seq, path, event in steps_of(life):
            results = [it for it in finals.get(path, {}).values() if it is not None]
            if event.type in ("model_replied", "model_failed") and results:
                yield f"event {seq} asked the model again after a final result"
            if event.type == "answered" and [event.text] != results[:1]:
                yield f"event {seq} answers {event.text!r}, and the final results are {results}"
            if event.type == "model_replied":
                calls = event.message.tool_calls
                finals[path] = dict.fromkeys(it.id for it in calls if it.name == "sign_off")
            elif event.type == "tool_finished" and event.result.call_id in finals.get(path, ()):
                result = event.result
                finals[path][result.call_id] = None if result.is_error else result.content
            elif event.type in ("turn_started", *_STARTS_AFRESH):
                finals.pop(path, None)


def exclusive_calls_run_alone(cluster, application):
    """A tool runs only once its start is stored, so it is enough to look at the starts."""
    for life in cluster.disk.lives:
        waits_for, settled = {}, set()
        for seq, _, event in steps_of(life):
            if event.type == "model_replied":
                calls = event.message.tool_calls
                for at, call in enumerate(calls):
                    earlier = (it for it in calls[:at] if "audit" in (it.name, call.name))
                    waits_for[call.id] = {it.id for it in earlier}
            elif event.type in ("tool_finished", "call_backgrounded"):
                settled.add(event.result.call_id)
            elif event.type == "tool_started" and (rivals := waits_for[event.call_id] - settled):
                yield f"event {seq} starts {event.call_id} before {sorted(rivals)} had a result"


def tools_are_offered_once_found(cluster, application):
    """From the search that found one until a reset or an import, and only to the one who looked."""
    for life in cluster.disk.lives:
        finders = set()
        for seq, path, event in steps_of(life):
            if event.type == "tool_finished" and "- track:" in event.result.content:
                finders.add(path)
            elif event.type in _STARTS_AFRESH:
                finders.clear()
            elif event.type == "model_replied" and (asked := request_for(cluster, event)):
                is_offered = any(tool.name == "track" for tool in asked.request.tools)
                if is_offered != (path in finders):
                    yield f"event {seq}: track was offered: {is_offered}; found: {not is_offered}"
