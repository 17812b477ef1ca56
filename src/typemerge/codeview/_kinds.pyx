"""Gives Python the enums that _kinds.pxd declares."""
