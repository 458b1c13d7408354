"""Applies the protocol to a click log: periods, few-shot users, negatives."""
