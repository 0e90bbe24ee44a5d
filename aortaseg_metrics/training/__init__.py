"""Collecting cases batch by batch and across processes, for the metric classes, the callback and the handler."""
