"""What one request or one user may ask of a server process."""

BODY_BYTES = 32 * 1024 * 1024  # the protocols post their whole history, attachments included
BODY_VALUES = 1_000_000  # counted before parsing, which holds up every other request
BODY_ENTRIES = 50_000  # messages, their parts and the like, each of which is validated
TEXT_CHARS = 1_000_000  # of a message, a result, a reason or edited arguments
ID_CHARS = 200  # of a conversation's id, or a key
ATTACHMENTS = 20  # in a message
ATTACHMENT_BYTES = 5 * 1024 * 1024
QUEUED_MESSAGES = 100  # in a conversation
CLIENT_TOOLS = 128
CLIENT_TOOL_CHARS = 32_000  # of its description and schema
STREAMS = 10_000
STREAMS_PER_USER = 200
PAGE, LARGEST_PAGE = 50, 200
