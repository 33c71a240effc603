"""Values as bytes and plain data: log lines, exports, and each provider's wire format."""
